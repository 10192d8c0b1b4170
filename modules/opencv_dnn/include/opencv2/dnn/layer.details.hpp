// Saker's header of this name, in cv::dnn.
#pragma once

#include <opencv2/dnn/dnn.hpp>
#include <saker/dnn/layer.details.hpp>
