saker_test(engine_file LINK saker_engine_file saker_import saker_test_cases ZLIB::ZLIB)
target_compile_definitions(test_engine_file PRIVATE
                           SAKER_DEFAULT_CASES="${PROJECT_BINARY_DIR}/op_cases")
if(TARGET saker_cuda)
  add_dependencies(test_engine_file saker_cuda)
endif()
if(SAKER_PYTHON)
  set_tests_properties(engine_file PROPERTIES FIXTURES_REQUIRED op_cases)
endif()

add_executable(record_engine_file EXCLUDE_FROM_ALL recorder/record.cpp)
target_link_libraries(record_engine_file PRIVATE saker_engine_file saker_test_cases)
