# The backend in the real server. A sanitized library would need a sanitized server.
if(NOT SAKER_BUILD_TRITON OR NOT SAKER_PYTHON OR CMAKE_CXX_FLAGS MATCHES -fsanitize)
  message(STATUS "Skipping the tests of the Triton backend: they need it, Python and no sanitizer")
  return()
endif()

add_test(NAME triton COMMAND ${SAKER_PYTHON} -B -m unittest discover --pattern *_test.py
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(triton PROPERTIES TIMEOUT 600 ENVIRONMENT SAKER_BUILD=${PROJECT_BINARY_DIR})
