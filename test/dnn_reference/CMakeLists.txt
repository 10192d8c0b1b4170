# A program of its own, so that the API's other tests run where cv::dnn is not installed.
saker_find_opencv_module(dnn)
if(TARGET saker_opencv::dnn)
  saker_test(dnn_reference LINK saker::dnn saker_toy_models saker_opencv::dnn)
else()
  message(STATUS "Skipping the comparisons with cv::dnn: OpenCV's dnn module not found")
endif()
