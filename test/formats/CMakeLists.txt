saker_test(formats LINK saker_test_cases saker_dnn_objects saker_inference_objects)
if(TARGET saker_cuda)
  add_dependencies(test_formats saker_cuda)
endif()

# test/ops compares the recorded cases' outputs; here they are run in turn, and damaged.
foreach(family caffe caffe_forks darknet darknet_forks tensorflow tensorflow_tools text_graph
               tflite tflite_refused)
  set(archive ${CMAKE_CURRENT_SOURCE_DIR}/recorded/${family}.zip)
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${CMAKE_CURRENT_BINARY_DIR}/recorded/${family})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${archive})
endforeach()

# A locale with a decimal comma and another capital for i, which few systems have installed.
execute_process(COMMAND localedef -i tr_TR -f ISO-8859-9 ${CMAKE_CURRENT_BINARY_DIR}/tr_TR
                OUTPUT_QUIET ERROR_QUIET)

target_compile_definitions(test_formats PRIVATE SAKER_LOCALES="${CMAKE_CURRENT_BINARY_DIR}"
                           SAKER_RECORDED_CASES="${CMAKE_CURRENT_BINARY_DIR}/recorded")
