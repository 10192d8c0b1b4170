# Part of libsaker.so.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(saker_tasks_objects OBJECT ${sources})
target_include_directories(saker_tasks_objects PUBLIC include PRIVATE src)
target_link_libraries(saker_tasks_objects PUBLIC saker_inference_objects
                      PRIVATE saker_vision saker_cpu saker_opencv::imgproc protobuf::libprotobuf
                              nlohmann_json::nlohmann_json PNG::PNG saker_turbojpeg saker_exif
                              saker_yaml-cpp)
if(SAKER_OPENCV_VERSION VERSION_GREATER_EQUAL 5)  # which moved shapes out of imgproc
  saker_find_opencv_module(geometry REQUIRED)
  target_link_libraries(saker_tasks_objects PRIVATE saker_opencv::geometry)
endif()
