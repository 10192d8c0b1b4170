file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_executable(saker ${sources})
target_link_libraries(saker PRIVATE saker::saker saker_notation CLI11::CLI11
                      nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_source_files_properties(src/arguments.cpp src/doctor.cpp PROPERTIES COMPILE_DEFINITIONS
  "SAKER_VERSION=\"${PROJECT_VERSION}\";SAKER_CUDA_MAJOR=${SAKER_CUDA_MAJOR}")
