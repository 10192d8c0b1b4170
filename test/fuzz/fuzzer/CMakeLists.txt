add_library(saker_fuzz_mutator STATIC mutator.cpp)

add_executable(make_fuzz_seeds make_seeds.cpp)
target_link_libraries(make_fuzz_seeds PRIVATE saker_fuzz_readers saker_import saker_engine_file
                      saker_runtime)
add_custom_target(fuzzers DEPENDS make_fuzz_seeds)

target_link_libraries(saker_fuzz_mutator PRIVATE saker_fuzz_readers)
foreach(reader onnx tensorflow text_graph tflite darknet caffe engine npy cache)
  add_executable(fuzz_${reader} main.cpp)
  target_compile_definitions(fuzz_${reader} PRIVATE SAKER_FUZZ_READER="${reader}")
  target_link_libraries(fuzz_${reader} PRIVATE saker_fuzz_mutator saker_fuzz_readers)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${reader})
endforeach()

# What the mutator does is no coverage.
target_compile_options(saker_fuzz_mutator PRIVATE -fno-sanitize=all)
