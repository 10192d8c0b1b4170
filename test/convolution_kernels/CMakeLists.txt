if(SAKER_HAS_CUDA)
  saker_test(convolution_kernels LINK saker_kernels saker_graph)
endif()
