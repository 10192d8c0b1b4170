add_subdirectory(target)
if(NOT SAKER_HAS_CUDA)
  return()
endif()

# The backend's inside, which its own tests link. Everything else loads libsaker_cuda.so.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/cuda4dnn/(target/.*|entry\\.cpp)$")
add_library(saker_cuda4dnn STATIC ${sources})
target_include_directories(saker_cuda4dnn PUBLIC .)
target_link_libraries(saker_cuda4dnn
  PUBLIC saker_runtime saker_kernels
  PRIVATE saker_cudnn CUDA::cublasLt CUDA::nvrtc Threads::Threads ${CMAKE_DL_LIBS})

# It exports two functions and its version, and never links libcuda, so that it loads where there is
# no driver.
add_library(saker_cuda SHARED entry.cpp)
target_compile_definitions(saker_cuda PRIVATE SAKER_VERSION="${PROJECT_VERSION}")
target_link_libraries(saker_cuda PRIVATE saker_cuda4dnn)
target_link_options(saker_cuda PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# Optimising cudnn-frontend doubles the time it takes to compile, and it runs once per plan.
set_source_files_properties(libraries/cudnn_plans.cpp PROPERTIES COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS "CUDNN_FRONTEND_SKIP_JSON_LIB;NV_CUDNN_FRONTEND_DISABLE_LOGGING")
