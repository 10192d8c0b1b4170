// The module's class holds a Net, which its compiled code takes for OpenCV's.
#pragma once

#error "dnn_superres runs OpenCV's own dnn. Run the model through cv::dnn::Net, or link saker::dnn."
