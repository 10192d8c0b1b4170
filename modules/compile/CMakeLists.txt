saker_module(compile PUBLIC saker_graph)
