saker_module(calibrate PUBLIC saker_runtime PRIVATE saker_cpu)
