saker_module(engine_file PUBLIC saker_compile PRIVATE ZLIB::ZLIB)
set_source_files_properties(src/engine_file.cpp PROPERTIES
                            COMPILE_DEFINITIONS SAKER_VERSION="${PROJECT_VERSION}")
