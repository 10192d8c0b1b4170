# Looks for what the CUDA backend needs and sets SAKER_HAS_CUDA, and SAKER_CUDA_MAJOR or else 0.

set(SAKER_HAS_CUDA OFF)
set(SAKER_CUDA_MAJOR 0)
if(NOT SAKER_WITH_CUDA)
  return()
endif()

macro(saker_without_cuda missing)
  if(SAKER_WITH_CUDA STREQUAL "AUTO")
    message(STATUS "Building without the CUDA backend: ${missing} not found")
    return()
  endif()
  message(FATAL_ERROR "SAKER_WITH_CUDA is on, but ${missing} was not found")
endmacro()

find_package(CUDAToolkit 12.8 QUIET)
if(NOT CUDAToolkit_FOUND)
  saker_without_cuda("the CUDA toolkit 12.8 or later")
endif()

find_path(SAKER_CUDNN_INCLUDE cudnn_graph.h HINTS ${CUDNN_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS})
find_library(SAKER_CUDNN_LIBRARY NAMES cudnn libcudnn.so.9
             HINTS ${CUDNN_ROOT}/lib ${CUDAToolkit_LIBRARY_DIR})
if(NOT SAKER_CUDNN_INCLUDE OR NOT SAKER_CUDNN_LIBRARY)
  saker_without_cuda("cuDNN 9 (set CUDNN_ROOT)")
endif()

include(${CMAKE_CURRENT_LIST_DIR}/CudnnFrontend.cmake)
if(NOT SAKER_CUDNN_FRONTEND_INCLUDE)
  saker_without_cuda("cudnn-frontend (set SAKER_CUDNN_FRONTEND_INCLUDE)")
endif()

add_library(saker_cudnn SHARED IMPORTED)
set_target_properties(saker_cudnn PROPERTIES
  IMPORTED_LOCATION ${SAKER_CUDNN_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES "${SAKER_CUDNN_INCLUDE};${SAKER_CUDNN_FRONTEND_INCLUDE}")

# sm_80 code also runs on sm_86 and sm_89; the PTX of sm_90 serves later cards.
set(architectures "75-real;80-real;90")
# Orin and Blackwell get machine code of their own. Twice the targets make the kernels slow to
# build, so a build with tests goes without.
if(NOT SAKER_BUILD_TESTS)
  list(APPEND architectures 87-real 100-real 120-real)
endif()
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPU architectures to build for")
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
if(NOT PROJECT_IS_TOP_LEVEL)
  # The parent's list stays its own, and nvcc's default would leave the fast kernels out.
  set(SAKER_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPU architectures to build Saker for")
  set(CMAKE_CUDA_ARCHITECTURES ${SAKER_CUDA_ARCHITECTURES})
endif()
if(SAKER_WARNINGS_AS_ERRORS)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-Xcompiler=-Wall,-Werror>")
endif()
set(SAKER_HAS_CUDA ON)
set(SAKER_CUDA_MAJOR ${CUDAToolkit_VERSION_MAJOR})
