saker_test(inference LINK saker::saker saker_toy_models)
