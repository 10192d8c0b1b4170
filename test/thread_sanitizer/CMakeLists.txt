# Under ThreadSanitizer, every test program gets what shows it the hand-overs between threads that
# happen inside libraries which are not instrumented.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  return()
endif()

file(GLOB hooks CONFIGURE_DEPENDS hooks/*.cpp)
add_library(saker_thread_hooks OBJECT ${hooks})
set_target_properties(saker_thread_hooks PROPERTIES CXX_VISIBILITY_PRESET default)
target_link_libraries(saker_thread_hooks PRIVATE saker_opencv::core ${CMAKE_DL_LIBS})
target_link_libraries(saker_test_support INTERFACE saker_thread_hooks
                      $<TARGET_OBJECTS:saker_thread_hooks>)

saker_test(thread_sanitizer LINK saker_opencv::core)
target_include_directories(test_thread_sanitizer PRIVATE ${PROJECT_SOURCE_DIR}/modules/cpu/src)
