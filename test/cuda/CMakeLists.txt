if(SAKER_HAS_CUDA)
  saker_test(cuda LINK saker_cuda4dnn)
  add_dependencies(test_cuda saker_cuda)
endif()
