saker_module(kernels PUBLIC CUDA::cudart saker_device_headers)

# The matrix kernels' operands are float16, which is coarser than fast math.
set_source_files_properties(src/convolution/warp_gemm.cu src/convolution/depthwise_pair.cu
                            PROPERTIES COMPILE_OPTIONS --use_fast_math)

# Elsewhere sm_89 runs the code of sm_80, which has no FP8.
set_source_files_properties(src/convolution/ampere/gemm_float8.cu src/convolution/direct.cu
                            PROPERTIES COMPILE_OPTIONS -gencode=arch=compute_89,code=sm_89)

# Code with wgmma exists for sm_90a alone.
get_target_property(portable_sources saker_kernels SOURCES)
set(hopper_sources ${portable_sources})
list(FILTER hopper_sources INCLUDE REGEX "/src/[a-z]+/hopper/[^/]*\\.cu$")
list(REMOVE_ITEM portable_sources ${hopper_sources})
add_library(saker_kernels_hopper OBJECT ${hopper_sources})
set_target_properties(saker_kernels_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(saker_kernels_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
# Float32 keeps its subnormal numbers and its exact functions.
list(FILTER hopper_sources EXCLUDE REGEX "_(split|tf32)\\.cu$")
set_source_files_properties(${hopper_sources} PROPERTIES COMPILE_OPTIONS --use_fast_math)
target_include_directories(saker_kernels_hopper PRIVATE include src)
target_link_libraries(saker_kernels_hopper PRIVATE CUDA::cudart saker_device_headers)
set_property(TARGET saker_kernels PROPERTY SOURCES ${portable_sources}
             $<TARGET_OBJECTS:saker_kernels_hopper>)
