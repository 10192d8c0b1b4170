if(SAKER_PYTHON)
  add_test(NAME manual COMMAND ${SAKER_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/compile_examples.py
                               --compiler ${CMAKE_CXX_COMPILER} --opencv ${SAKER_OPENCV_INCLUDE_DIR})
endif()
