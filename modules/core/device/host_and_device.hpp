// Marks the functions that the CPU backend and the kernels share.
#pragma once

#ifdef __CUDACC__
#define SAKER_HOST_DEVICE __host__ __device__
#else
#define SAKER_HOST_DEVICE
#endif
