# Finds OpenCV's modules as targets saker_opencv::NAME, for Saker's build and for its installed
# package. Debian ships OpenCV's CMake package only with all of its modules, so the plain header and
# library do where that has not been found.

# saker_find_opencv_module(NAME [OPTION...]) passes the options to find_path and find_library.
function(saker_find_opencv_module name)
  if(TARGET saker_opencv::${name})
    return()
  elseif(TARGET opencv_${name})
    add_library(saker_opencv::${name} INTERFACE IMPORTED GLOBAL)
    target_link_libraries(saker_opencv::${name} INTERFACE opencv_${name})
    return()
  endif()
  find_path(SAKER_OPENCV_${name}_INCLUDE opencv2/${name}.hpp PATH_SUFFIXES opencv4 opencv5 ${ARGN})
  find_library(SAKER_OPENCV_${name}_LIBRARY opencv_${name} ${ARGN})
  if(SAKER_OPENCV_${name}_INCLUDE AND SAKER_OPENCV_${name}_LIBRARY)
    add_library(saker_opencv::${name} SHARED IMPORTED GLOBAL)
    set_target_properties(saker_opencv::${name} PROPERTIES
      IMPORTED_LOCATION ${SAKER_OPENCV_${name}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${SAKER_OPENCV_${name}_INCLUDE})
  endif()
endfunction()

# Sets SAKER_OPENCV_VERSION (major.minor, which names OpenCV's ABI), SAKER_OPENCV_INCLUDE_DIR and
# SAKER_OPENCV_LIBRARY_DIR for the core module that was found.
function(saker_describe_opencv)
  set(core saker_opencv::core)
  if(TARGET opencv_core)
    set(core opencv_core)
  endif()
  get_target_property(library ${core} LOCATION)
  get_filename_component(folder ${library} DIRECTORY)
  set(SAKER_OPENCV_LIBRARY_DIR ${folder} PARENT_SCOPE)

  get_target_property(folders ${core} INTERFACE_INCLUDE_DIRECTORIES)
  foreach(folder ${folders})
    set(header ${folder}/opencv2/core/version.hpp)
    if(EXISTS ${header})
      file(STRINGS ${header} lines REGEX "^#define CV_VERSION_(MAJOR|MINOR) ")
      string(REGEX REPLACE "[^0-9]+([0-9]+)[^0-9]+([0-9]+).*" "\\1.\\2" version "${lines}")
      set(SAKER_OPENCV_VERSION ${version} PARENT_SCOPE)
      set(SAKER_OPENCV_INCLUDE_DIR ${folder} PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

# Sets `option` to the compile option that makes OpenCV's folder a system one. The compiler then
# ignores any -I for it, so a plain -I folder comes first whatever the order of the flags.
function(saker_opencv_as_system option)
  saker_describe_opencv()
  set(${option} "" PARENT_SCOPE)
  # The compiler's own folders come last already, and must keep their order.
  list(FIND CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES "${SAKER_OPENCV_INCLUDE_DIR}" place)
  if(place EQUAL -1)
    set(${option} "SHELL:-isystem \"${SAKER_OPENCV_INCLUDE_DIR}\"" PARENT_SCOPE)
  endif()
endfunction()
