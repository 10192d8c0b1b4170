# libtriton_saker.so. Triton looks for it in saker/ of its --backend-directory, which is lib/triton,
# and supplies the functions of triton_api.hpp when it loads it.
find_package(nlohmann_json 3 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(triton_saker MODULE ${sources})
target_link_libraries(triton_saker PRIVATE saker::saker saker_notation nlohmann_json::nlohmann_json)
target_compile_definitions(triton_saker PRIVATE SAKER_HAS_CUDA=$<BOOL:${SAKER_HAS_CUDA}>)
# Triton closes a backend when it stops, while OpenMP's threads still wait in their library.
target_link_options(triton_saker PRIVATE LINKER:-z,nodelete LINKER:--as-needed)
set_target_properties(triton_saker PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/triton/saker)
if(SAKER_HAS_CUDA)
  add_dependencies(triton_saker saker_cuda)
endif()
