saker_module(runtime PUBLIC saker_compile PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
