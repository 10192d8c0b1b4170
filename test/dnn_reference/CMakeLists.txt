# A program of its own, so that the API's other tests run where cv::dnn is not installed.
saker_find_opencv_module(dnn)
if(NOT TARGET saker_opencv::dnn OR SAKER_OPENCV_VERSION VERSION_GREATER_EQUAL 5)
  message(STATUS "Skipping the comparisons with cv::dnn: they need the dnn module of OpenCV 4")
  return()
endif()

file(GLOB scenarios CONFIGURE_DEPENDS scenarios/*.cpp)
foreach(library saker opencv)
  add_library(scenarios_on_${library} OBJECT ${scenarios})
  target_include_directories(scenarios_on_${library} PRIVATE .)
  target_link_libraries(scenarios_on_${library} PRIVATE saker_test_support saker_toy_models
                        saker_opencv::imgproc)
endforeach()
target_link_libraries(scenarios_on_saker PRIVATE saker::dnn)
target_link_libraries(scenarios_on_opencv PRIVATE saker_opencv::dnn saker_opencv::core)
target_compile_definitions(scenarios_on_opencv PRIVATE AGAINST_OPENCV)

saker_test(dnn_reference LINK scenarios_on_saker scenarios_on_opencv saker::dnn saker_toy_models
           saker_opencv::dnn)
