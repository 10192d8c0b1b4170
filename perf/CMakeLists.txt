if(SAKER_HAS_CUDA)
  add_executable(convolution_variants convolution_variants.cpp)
  target_link_libraries(convolution_variants PRIVATE saker_kernels)
endif()

find_package(benchmark QUIET)
if(SAKER_HAS_CUDA AND benchmark_FOUND)
  add_executable(kernel_rates kernel_rates.cpp)
  target_link_libraries(kernel_rates PRIVATE saker_runtime benchmark::benchmark)
  add_dependencies(kernel_rates saker_cuda)
endif()

add_executable(serving serving.cpp)
target_link_libraries(serving PRIVATE saker::dnn Threads::Threads)

if(SAKER_HAS_CUDA)
  add_executable(endurance endurance.cpp)
  target_link_libraries(endurance PRIVATE saker::dnn CUDA::cudart Threads::Threads)
endif()

add_executable(predicting predicting.cpp)
target_link_libraries(predicting PRIVATE saker::saker)
