// Clang's own omp.h comes with a runtime of which a system has only one version. The fuzzers run on
// one thread, and use GCC's runtime as oneDNN does.
#pragma once

extern "C" {
enum omp_pause_resource_t { omp_pause_soft = 1 };
int omp_pause_resource_all(omp_pause_resource_t kind);
int omp_get_max_threads();
int omp_in_parallel();
void omp_set_num_threads(int threads);
}
