// Saker's public API: the interface of cv::dnn, in the namespace saker::dnn.
//
// Every error is an exception derived from cv::Exception. Messages go through OpenCV's logger, so
// OPENCV_LOG_LEVEL applies.
#pragma once

#include "saker/dnn/blob.hpp"
#include "saker/dnn/int8.hpp"
#include "saker/dnn/layer.hpp"
#include "saker/dnn/model.hpp"
#include "saker/dnn/net.hpp"
#include "saker/dnn/nms.hpp"
#include "saker/dnn/read.hpp"
#include "saker/dnn/tensor.hpp"
#include "saker/dnn/text.hpp"
