saker_module(core PUBLIC saker_device_headers PRIVATE saker_opencv::core)
target_include_directories(saker_core PUBLIC public)

# What the CPU and device code share: the table of scalar functions, and the arithmetic of blobs and
# boxes.
add_library(saker_device_headers INTERFACE)
target_include_directories(saker_device_headers INTERFACE device)
