# The libraries that every build needs. scripts/setup.sh installs them.

# Finds one OpenCV module as saker_opencv::NAME. Debian ships OpenCV's CMake package only with all
# of its modules, so the plain header and library do where the package is absent.
find_package(OpenCV 4.5 QUIET)
function(saker_find_opencv_module name)
  if(TARGET saker_opencv::${name})
    return()
  elseif(TARGET opencv_${name})
    add_library(saker_opencv::${name} INTERFACE IMPORTED GLOBAL)
    target_link_libraries(saker_opencv::${name} INTERFACE opencv_${name})
    return()
  endif()
  find_path(SAKER_OPENCV_${name}_INCLUDE opencv2/${name}.hpp PATH_SUFFIXES opencv4 ${ARGN})
  find_library(SAKER_OPENCV_${name}_LIBRARY opencv_${name} ${ARGN})
  if(SAKER_OPENCV_${name}_INCLUDE AND SAKER_OPENCV_${name}_LIBRARY)
    add_library(saker_opencv::${name} SHARED IMPORTED GLOBAL)
    set_target_properties(saker_opencv::${name} PROPERTIES
      IMPORTED_LOCATION ${SAKER_OPENCV_${name}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${SAKER_OPENCV_${name}_INCLUDE})
  endif()
endfunction()
saker_find_opencv_module(core REQUIRED)
saker_find_opencv_module(imgproc REQUIRED)

# oneDNN's own CMake package insists on OpenCL on Debian.
find_path(SAKER_DNNL_INCLUDE oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(SAKER_DNNL_LIBRARY dnnl REQUIRED)
add_library(saker_dnnl SHARED IMPORTED)
set_target_properties(saker_dnnl PROPERTIES
  IMPORTED_LOCATION ${SAKER_DNNL_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${SAKER_DNNL_INCLUDE})

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(CLI11 2 REQUIRED)
