saker_module(import PUBLIC saker_graph PRIVATE saker_text protobuf::libprotobuf)

file(GLOB schemas CONFIGURE_DEPENDS proto/*.proto)
if(schemas)
  protobuf_generate(TARGET saker_import PROTOS ${schemas} APPEND_PATH)
  target_include_directories(saker_import SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endif()
