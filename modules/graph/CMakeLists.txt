saker_module(graph PRIVATE saker_opencv::core)

# What the CPU and device code share: the table of scalar functions, and the arithmetic of blobs and
# boxes.
add_library(saker_function_table INTERFACE)
target_include_directories(saker_function_table INTERFACE table)
target_link_libraries(saker_graph PUBLIC saker_function_table)
