// Hides OpenCV's header of this name.
#pragma once

#include <opencv2/dnn/dnn.hpp>
