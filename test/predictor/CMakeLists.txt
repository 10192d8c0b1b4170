saker_test(predictor LINK saker::saker saker_toy_models nlohmann_json::nlohmann_json PNG::PNG)
add_dependencies(test_predictor saker)
