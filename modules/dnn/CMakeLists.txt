# The objects of cv::dnn's interface, and libsaker.so, which has those of inference and tasks too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(saker_dnn_objects OBJECT ${sources})
target_include_directories(saker_dnn_objects PUBLIC include PRIVATE src)
target_link_libraries(saker_dnn_objects PUBLIC saker_inference_objects saker_vision
                      PRIVATE saker_cpu saker_opencv::imgproc)
if(SAKER_OPENCV_VERSION VERSION_GREATER_EQUAL 5)  # which moved rotated boxes out of imgproc
  saker_find_opencv_module(geometry REQUIRED)
  target_link_libraries(saker_dnn_objects PRIVATE saker_opencv::geometry)
endif()

add_library(saker_dnn SHARED)
add_library(saker::dnn ALIAS saker_dnn)
target_include_directories(saker_dnn PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/modules/inference/include>
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/modules/tasks/include>
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/modules/core/public>)
target_compile_features(saker_dnn INTERFACE cxx_std_17)
if(SAKER_BUILD_DNN)
  target_link_libraries(saker_dnn PRIVATE saker_dnn_objects)
endif()
# Like opencv_dnn, it brings imgproc to the programs that link it.
target_link_libraries(saker_dnn PUBLIC saker_opencv::core saker_opencv::imgproc
                      PRIVATE saker_inference_objects saker_tasks_objects)
target_link_options(saker_dnn PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
set_target_properties(saker_dnn PROPERTIES
  OUTPUT_NAME saker EXPORT_NAME dnn VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The same library, under the name for programs that use the engine.
add_library(saker_library INTERFACE)
add_library(saker::saker ALIAS saker_library)
target_link_libraries(saker_library INTERFACE saker_dnn)
set_target_properties(saker_library PROPERTIES EXPORT_NAME saker)
