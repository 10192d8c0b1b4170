saker_test(compile LINK saker_test_cases)
if(TARGET saker_cuda)
  add_dependencies(test_compile saker_cuda)
endif()
