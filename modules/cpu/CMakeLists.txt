saker_module(cpu PUBLIC saker_runtime PRIVATE saker_dnnl saker_opencv::core OpenMP::OpenMP_CXX)

# Integer arithmetic wraps, as in the frameworks. The other two let loops with a square root or a
# comparison be vectorised; neither changes a result.
target_compile_options(saker_cpu PRIVATE -fwrapv -fno-math-errno -fno-trapping-math)

# A sampling position that is rounded once in place of twice can fall off the image, so nothing is
# fused where the processor could, as on Arm, but in the loops below.
target_compile_options(saker_cpu PRIVATE -ffp-contract=off)
set_source_files_properties(src/primitives/attention.cpp src/reference/reduction.cpp PROPERTIES
                            COMPILE_OPTIONS -ffp-contract=fast)

# These loops are of use only with their sums in registers and their multiplications fused.
set_source_files_properties(src/winograd/kernels.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
set_source_files_properties(src/integer/kernels.cpp PROPERTIES COMPILE_OPTIONS -O2)

# Most of these loops have one instruction to do, and would spend as long on counting.
set_source_files_properties(src/elementwise/block_functions.cpp PROPERTIES
                            COMPILE_OPTIONS "-funroll-loops;-ffp-contract=fast")
