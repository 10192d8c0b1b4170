# The Python package `saker`. The build folder has it in python/, and pip installs it with
# libsaker.so and the program inside.

if(NOT SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/Python.cmake)
  set(Python_EXECUTABLE ${SAKER_PYTHON})
endif()
# A sanitized library would need a sanitized interpreter.
if(NOT Python_EXECUTABLE OR CMAKE_CXX_FLAGS MATCHES -fsanitize)
  message(STATUS "Skipping the Python package: it needs the tests' Python, and no sanitizer")
  return()
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir ERROR_QUIET
                OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT nanobind_folder AND NOT SKBUILD)
  message(STATUS "Skipping the Python package: ${Python_EXECUTABLE} has no nanobind")
  return()
endif()
set(nanobind_DIR ${nanobind_folder})
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# With nanobind's own part in the package nanobind-backend, one build serves every Python from 3.11.
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# Its name becomes a macro, in which clang-tidy would take a hyphen for a subtraction.
nanobind_add_module(saker_python BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend
                    STABLE_ABI_VERSION 3.11 NB_DOMAIN saker NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(saker_python PRIVATE saker::saker)
set(package ${PROJECT_BINARY_DIR}/python/saker)
set_target_properties(saker_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                      UNITY_BUILD_BATCH_SIZE 5)
set_source_files_properties(src/module.cpp PROPERTIES COMPILE_DEFINITIONS
  "SAKER_VERSION=\"${PROJECT_VERSION}\";SAKER_CUDA_MAJOR=${SAKER_CUDA_MAJOR}")

if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/Wheel.cmake)
  return()
endif()

file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/saker saker/*.py)
file(MAKE_DIRECTORY ${package})
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/saker/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
