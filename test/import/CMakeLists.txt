saker_test(import LINK saker_test_cases saker_import saker_cpu)
set(files ${PROJECT_BINARY_DIR}/import_files)
target_compile_definitions(test_import PRIVATE SAKER_IMPORT_FILES="${files}")

if(SAKER_PYTHON)
  add_test(NAME import_files
           COMMAND ${SAKER_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/make_import_files.py ${files})
  set_tests_properties(import_files PROPERTIES FIXTURES_SETUP import_files)
  set_tests_properties(import PROPERTIES FIXTURES_REQUIRED import_files)
endif()
