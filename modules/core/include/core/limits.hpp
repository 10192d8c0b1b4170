// What a model may ask for. Each limit is far above what real models need, and keeps a small file
// from taking all the time or memory there is. docs/reliability.md lists them.
#pragma once

#include <cstdint>

namespace saker::limits {

// A fuzzer would spend its time on work that is allowed, so there it is allowed less.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
inline constexpr int64_t kWorkDivisor = 1024;
#else
inline constexpr int64_t kWorkDivisor = 1;
#endif

// Of one tensor.
inline constexpr int kAxes = 32;
inline constexpr int64_t kElements = int64_t{1} << 36;

// How much wider than its window the padding on one side may be. FCN's 100 is the most that is
// known.
inline constexpr int64_t kPaddingBeyondWindow = 256;

// The entries of a Resize's table for one axis: its outputs, times the inputs that each one reads.
inline constexpr int64_t kResizeTaps = (int64_t{1} << 25) / kWorkDivisor;

// Of a graph, with functions inlined and composite ops expanded.
inline constexpr int64_t kNodes = 250'000;
inline constexpr int64_t kTensors = 4'000'000;

// Of subgraphs, function calls and the braces of a text file.
inline constexpr int kNesting = 64;

// Of one run of a loop, with those of the loops inside it.
inline constexpr int64_t kLoopTrips = 250'000 / kWorkDivisor;

// The memory that reading a model may take: so many bytes, and so many for each byte of its files.
inline constexpr int64_t kImportedBytes = (int64_t{2} << 30) / kWorkDivisor;
inline constexpr int64_t kImportedBytesPerFileByte = 32;

// A node of constants is left to the run if it makes its inputs that much larger or is that costly.
inline constexpr int64_t kFoldedGrowthBytes = (int64_t{256} << 20) / kWorkDivisor;
inline constexpr int64_t kFoldedNodeOperations = (int64_t{1} << 30) / kWorkDivisor;
// All folding for one plan: so many bytes and operations, and so many for each byte of weights.
inline constexpr int64_t kFoldedBytes = (int64_t{1} << 30) / kWorkDivisor;
inline constexpr int64_t kFoldedOperations = (int64_t{1} << 32) / kWorkDivisor;
inline constexpr int64_t kFoldedPerWeightByte = 64;

}  // namespace saker::limits
