saker_module(toy_models)
