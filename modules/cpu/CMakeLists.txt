saker_module(cpu PUBLIC saker_runtime PRIVATE saker_dnnl saker_opencv::core OpenMP::OpenMP_CXX)
