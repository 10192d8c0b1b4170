saker_test(dnn LINK saker::dnn saker_toy_models)

add_test(NAME exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh $<TARGET_FILE:saker::dnn>)
