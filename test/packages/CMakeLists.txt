# The ways that take seconds and need no privileges. A sanitized library would need a sanitized user.
find_program(SAKER_PKG_CONFIG pkg-config)
saker_find_opencv_module(imgcodecs)
if(NOT SAKER_INSTALL OR NOT SAKER_PKG_CONFIG OR NOT TARGET saker_opencv::imgcodecs
   OR CMAKE_CXX_FLAGS MATCHES -fsanitize)
  message(STATUS "Skipping the packages' test: it needs SAKER_INSTALL, pkg-config, OpenCV's "
                 "imgcodecs and no sanitizer")
  return()
endif()
add_test(NAME packages
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/try.sh ${PROJECT_BINARY_DIR} prefix pkg-config)
set_tests_properties(packages PROPERTIES SKIP_RETURN_CODE 77)
