saker_module(cuda_target PUBLIC saker_compile)
