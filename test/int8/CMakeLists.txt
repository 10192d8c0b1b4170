saker_test(int8 LINK saker_calibrate saker_test_cases)
if(TARGET saker_cuda)
  add_dependencies(test_int8 saker_cuda)
endif()
