add_subdirectory(page)

# The node cases that the onnx package ships. SAKER_ONNX_CASES in the environment overrides this.
if(SAKER_PYTHON)
  execute_process(
    COMMAND ${SAKER_PYTHON} -c "import importlib.util as u; print(u.find_spec('onnx').origin)"
    OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  cmake_path(REPLACE_FILENAME package backend/test/data/node OUTPUT_VARIABLE cases)
endif()
target_compile_definitions(saker_conformance PRIVATE SAKER_DEFAULT_ONNX_CASES="${cases}")

saker_test(conformance LINK saker_conformance)
if(TARGET saker_cuda)
  add_dependencies(test_conformance saker_cuda)
endif()
