saker_module(graph PUBLIC saker_core)
