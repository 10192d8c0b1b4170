# saker::opencv_dnn from the build tree, as a parent project gets it, and installed. A sanitized
# library would need sanitized users.
find_program(SAKER_PKG_CONFIG pkg-config)
saker_find_opencv_module(dnn)
saker_find_opencv_module(imgcodecs)
if(NOT SAKER_INSTALL OR NOT SAKER_PKG_CONFIG OR NOT SAKER_PYTHON OR NOT TARGET saker_opencv::dnn
   OR NOT TARGET saker_opencv::imgcodecs OR SAKER_OPENCV_VERSION VERSION_GREATER_EQUAL 5
   OR CMAKE_CXX_FLAGS MATCHES -fsanitize)
  message(STATUS "Skipping the test of saker::opencv_dnn: it needs SAKER_INSTALL, pkg-config, "
                 "Python, the dnn and imgcodecs of OpenCV 4, and no sanitizer")
  return()
endif()

add_executable(match_faces programs/match_faces.cpp)
target_link_libraries(match_faces PRIVATE saker_opencv::dnn saker_opencv::imgcodecs saker::opencv_dnn)

add_test(NAME drop_in
         COMMAND ${SAKER_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/drop_in_test.py
                 --build ${PROJECT_BINARY_DIR} --cmake ${CMAKE_COMMAND}
                 --compiler ${CMAKE_CXX_COMPILER} --headers ${SAKER_OPENCV_INCLUDE_DIR}
                 --libraries ${SAKER_OPENCV_LIBRARY_DIR})
