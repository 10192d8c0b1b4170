saker_test(graph)
