if(SAKER_HAS_CUDA)
  saker_test(guest LINK saker::dnn saker_toy_models CUDA::cudart)
  add_dependencies(test_guest saker_cuda)
endif()
