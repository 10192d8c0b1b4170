saker_test(cli LINK saker_toy_models saker_import nlohmann_json::nlohmann_json)
add_dependencies(test_cli saker)
