saker_module(graph PRIVATE saker_opencv::core)

# The table of scalar functions alone, which device code expands too.
add_library(saker_function_table INTERFACE)
target_include_directories(saker_function_table INTERFACE table)
target_link_libraries(saker_graph PUBLIC saker_function_table)
