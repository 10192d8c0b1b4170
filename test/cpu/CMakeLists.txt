saker_test(cpu LINK saker_test_cases saker_opencv::core)
target_include_directories(test_cpu PRIVATE ${PROJECT_SOURCE_DIR}/modules/cpu/src)
