# Part of libsaker.so. Net also edits graphs, so it may look behind the public API through internal/.
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(saker_inference_objects OBJECT ${sources})
target_include_directories(saker_inference_objects PUBLIC include internal)
target_link_libraries(saker_inference_objects PUBLIC saker_calibrate saker_import saker_opencv::core
                      PRIVATE saker_cpu saker_cuda_target saker_engine_file)
