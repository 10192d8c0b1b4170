cmake_minimum_required(VERSION 3.25)
project(engine LANGUAGES CXX)

find_package(saker 0.1 REQUIRED)
add_executable(engine engine.cpp)
target_link_libraries(engine PRIVATE saker::saker)
set_target_properties(engine PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
