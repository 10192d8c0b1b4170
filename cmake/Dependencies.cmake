# The libraries that every build needs. scripts/setup.sh installs them.

include(${CMAKE_CURRENT_LIST_DIR}/package/OpenCVModules.cmake)
# A parent project's choice stands. A version here would rule out the next major one.
if(NOT TARGET opencv_core)
  find_package(OpenCV QUIET)
endif()
saker_find_opencv_module(core REQUIRED)
saker_find_opencv_module(imgproc REQUIRED)
saker_describe_opencv()
if(SAKER_OPENCV_VERSION VERSION_LESS 4.5)
  message(FATAL_ERROR "Saker needs OpenCV 4.5 or later, found ${SAKER_OPENCV_VERSION} in "
                      "${SAKER_OPENCV_INCLUDE_DIR}")
endif()
message(STATUS "Saker uses OpenCV ${SAKER_OPENCV_VERSION} from ${SAKER_OPENCV_LIBRARY_DIR}")

# oneDNN's own CMake package insists on OpenCL on Debian.
find_path(SAKER_DNNL_INCLUDE oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(SAKER_DNNL_LIBRARY dnnl REQUIRED)
add_library(saker_dnnl SHARED IMPORTED)
set_target_properties(saker_dnnl PROPERTIES
  IMPORTED_LOCATION ${SAKER_DNNL_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${SAKER_DNNL_INCLUDE})

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
# From version 22 on, protobuf needs Abseil, which only its own CMake package knows.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
# FlatBuffers' CMake package has changed its name and its targets from version to version.
find_path(SAKER_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)
find_program(SAKER_FLATC flatc REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(PNG REQUIRED)
# These have no CMake package, or one whose targets change from version to version.
foreach(library_and_header turbojpeg:turbojpeg.h exif:libexif/exif-data.h yaml-cpp:yaml-cpp/yaml.h)
  string(REPLACE ":" ";" library_and_header ${library_and_header})
  list(POP_FRONT library_and_header library header)
  find_path(SAKER_${library}_INCLUDE ${header} REQUIRED)
  find_library(SAKER_${library}_LIBRARY ${library} REQUIRED)
  add_library(saker_${library} UNKNOWN IMPORTED)
  set_target_properties(saker_${library} PROPERTIES IMPORTED_LOCATION ${SAKER_${library}_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${SAKER_${library}_INCLUDE})
endforeach()
if(SAKER_BUILD_PROGRAM OR SAKER_BUILD_SAMPLES)
  find_package(CLI11 2 REQUIRED)
endif()
