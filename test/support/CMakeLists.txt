saker_module(test_support PUBLIC saker_cpu saker_cuda_target GTest::gmock)
