if(SAKER_HAS_CUDA)
  saker_test(cuda_kernels LINK saker_test_cases)
  add_dependencies(test_cuda_kernels saker_cuda)
endif()
