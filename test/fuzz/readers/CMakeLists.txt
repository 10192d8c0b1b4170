saker_module(fuzz_readers PRIVATE saker_import saker_engine_file saker_cpu saker_cuda_target
             saker_opencv::core ZLIB::ZLIB)

# The CUDA backend's readers need no CUDA.
set(backend ${PROJECT_SOURCE_DIR}/cuda4dnn)
target_sources(saker_fuzz_readers PRIVATE ${backend}/cache/disk_cache.cpp ${backend}/environment.cpp
               ${backend}/tuner/results.cpp)
target_include_directories(saker_fuzz_readers PRIVATE ${backend})
