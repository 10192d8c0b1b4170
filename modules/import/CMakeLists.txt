saker_module(import PUBLIC saker_graph PRIVATE saker_text protobuf::libprotobuf)

file(GLOB schemas CONFIGURE_DEPENDS proto/*.proto)
if(schemas)
  protobuf_generate(TARGET saker_import PROTOS ${schemas} APPEND_PATH)
  target_include_directories(saker_import SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endif()

set(tflite_schema ${CMAKE_CURRENT_SOURCE_DIR}/schema/saker_tflite.fbs)
add_custom_command(OUTPUT saker_tflite_generated.h DEPENDS ${tflite_schema}
                   COMMAND ${SAKER_FLATC} --cpp --scoped-enums --reflect-names ${tflite_schema})
target_sources(saker_import PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/saker_tflite_generated.h)
target_include_directories(saker_import SYSTEM PRIVATE ${SAKER_FLATBUFFERS_INCLUDE})
# Its locale for parsing text, which is not used, is all that would need FlatBuffers' library.
target_compile_definitions(saker_import PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
