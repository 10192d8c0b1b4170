saker_module(runtime PUBLIC saker_compile PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(src/cuda_loader.cpp PROPERTIES
                            COMPILE_DEFINITIONS SAKER_VERSION="${PROJECT_VERSION}")
