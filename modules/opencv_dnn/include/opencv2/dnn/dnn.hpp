// cv::dnn, with Saker behind it.
#pragma once

#if __cplusplus < 201703L
#error "saker::opencv_dnn needs C++17: compile with -std=c++17 or later."
#endif
#ifdef OPENCV_DNN_DNN_HPP
#error \
    "OpenCV's own dnn.hpp came before Saker's. Include it as <opencv2/dnn.hpp>, with no other path."
#endif

// OpenCV's include guards, which empty its headers where a longer path reaches them later.
#define OPENCV_DNN_HPP
#define OPENCV_DNN_DNN_HPP
#define OPENCV_DNN_DNN_DICT_HPP
#define OPENCV_DNN_DNN_INL_HPP
#define OPENCV_DNN_LAYER_HPP

#include <opencv2/dnn/version.hpp>
#include <ostream>
#include <saker/dnn.hpp>

// Not an alias, as programs may add to the namespace.
namespace cv::dnn {
using namespace ::saker::dnn;
}
