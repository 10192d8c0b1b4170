// The version of cv::dnn that Saker follows, which is that of OpenCV 4.13.
#pragma once

#ifndef OPENCV_DNN_VERSION_HPP
#define OPENCV_DNN_VERSION_HPP
#define OPENCV_DNN_API_VERSION 20251223
#define CV__DNN_INLINE_NS_BEGIN
#define CV__DNN_INLINE_NS_END
#endif
