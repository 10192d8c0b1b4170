saker_module(notation PUBLIC saker::saker)
