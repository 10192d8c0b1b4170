saker_test(half LINK saker_runtime saker_cpu saker_import saker_toy_models)
if(TARGET saker_cuda)
  add_dependencies(test_half saker_cuda)
endif()
