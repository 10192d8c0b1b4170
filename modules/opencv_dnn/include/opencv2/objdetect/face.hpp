// The face models, with Saker behind them. OpenCV's would run its own dnn.
#pragma once

#ifdef OPENCV_OBJDETECT_FACE_HPP
#error "OpenCV's own face.hpp came before Saker's. Include it as <opencv2/objdetect/face.hpp>."
#endif
#define OPENCV_OBJDETECT_FACE_HPP

#include <saker/dnn/face.hpp>

namespace cv {
using ::saker::dnn::FaceDetectorYN;
using ::saker::dnn::FaceRecognizerSF;
}  // namespace cv
