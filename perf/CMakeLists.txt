if(SAKER_HAS_CUDA)
  add_executable(convolution_variants convolution_variants.cpp)
  target_link_libraries(convolution_variants PRIVATE saker_kernels)
endif()
