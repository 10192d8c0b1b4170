saker_module(vision PUBLIC saker_runtime saker_opencv::core PRIVATE saker_cpu)
