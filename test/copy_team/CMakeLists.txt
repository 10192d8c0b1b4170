saker_test(copy_team LINK saker_runtime saker_opencv::core)
target_include_directories(test_copy_team PRIVATE ${PROJECT_SOURCE_DIR}/modules/runtime/src)
