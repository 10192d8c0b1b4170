if(NOT TARGET saker_python)
  return()
endif()
add_test(NAME python COMMAND ${SAKER_PYTHON} -B -m pytest --quiet ${CMAKE_CURRENT_SOURCE_DIR}
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(python PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
