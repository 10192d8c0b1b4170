add_subdirectory(runner)
saker_test(ops LINK saker_test_cases)
set(cases ${PROJECT_BINARY_DIR}/op_cases)
target_compile_definitions(test_ops PRIVATE SAKER_DEFAULT_CASES="${cases}")
if(TARGET saker_cuda)
  add_dependencies(test_ops saker_cuda)
endif()

if(SAKER_PYTHON)
  add_test(NAME op_cases
           COMMAND ${SAKER_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/make_cases.py ${cases})
  set_tests_properties(op_cases PROPERTIES FIXTURES_SETUP op_cases)
  # Processors without VNNI sum 8-bit values in another way.
  add_test(NAME ops_without_vnni COMMAND test_ops --gtest_filter=cpu.integer_*:cpu.quantized_*)
  set_tests_properties(ops_without_vnni PROPERTIES ENVIRONMENT DNNL_MAX_CPU_ISA=AVX2)
  set_tests_properties(ops ops_without_vnni PROPERTIES FIXTURES_REQUIRED op_cases)
else()
  set_tests_properties(ops PROPERTIES SKIP_REGULAR_EXPRESSION "No op cases")
endif()
