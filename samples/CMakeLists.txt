# The samples use the public API alone, and the decoding of text files. What they share reads no
# image files, so tests can link it.
file(GLOB sources CONFIGURE_DEPENDS common/*.cpp)
add_library(saker_samples_common STATIC ${sources})
target_include_directories(saker_samples_common PUBLIC .)
target_link_libraries(saker_samples_common PUBLIC saker::dnn saker_opencv::imgproc
                      PRIVATE CLI11::CLI11 saker_text)

add_subdirectory(custom_layer)

saker_find_opencv_module(imgcodecs)
if(NOT TARGET saker_opencv::imgcodecs)
  message(STATUS "Building without the samples: OpenCV's imgcodecs module not found")
  return()
endif()

add_custom_target(saker_samples)
if(TARGET saker_cuda)
  add_dependencies(saker_samples saker_cuda)
endif()
foreach(sample object_detection mask_rcnn classification segmentation)
  add_executable(${sample} ${sample}/main.cpp)
  target_link_libraries(${sample} PRIVATE saker_samples_common saker_opencv::imgcodecs)
  add_dependencies(saker_samples ${sample})
endforeach()

saker_find_opencv_module(videoio)
if(TARGET saker_opencv::videoio)
  add_executable(video_detection video_detection/main.cpp)
  target_link_libraries(video_detection PRIVATE saker_samples_common saker_opencv::videoio)
  add_dependencies(saker_samples video_detection)
else()
  message(STATUS "Building without video_detection: OpenCV's videoio module not found")
endif()
