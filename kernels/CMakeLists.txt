saker_module(kernels PUBLIC CUDA::cudart saker_function_table)
