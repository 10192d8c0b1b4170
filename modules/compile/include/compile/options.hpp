// What a user can choose about a plan.
#pragma once

#include <map>
#include <set>

#include "compile/target.hpp"

namespace saker {

// The shapes that an input may have: each size lies between those of `min` and `max`.
struct ShapeRange {
  Shape min;
  Shape optimal;  // the one that kernels are tuned for
  Shape max;
  bool operator==(const ShapeRange&) const = default;
};

inline constexpr size_t kNoWorkspaceLimit = SIZE_MAX;

struct Int8Scheme;

struct CompileOptions {
  Precision precision = Precision::Fp32;
  // False keeps a step for each source layer that computes; constants are still folded.
  bool fusion = true;
  // False makes it an error if the GPU does not take a layer. Forced layers are no error.
  bool allowFallback = true;
  std::set<std::string> forcedToCpu;  // layer names
  // Fewer GPU steps than this between two CPU steps run on the CPU too.
  int minSegmentSize = 1;
  std::map<std::string, ShapeRange> shapeRanges;  // by input name
  size_t workspaceLimit = kNoWorkspaceLimit;      // bytes of scratch memory for a step on the GPU
  std::shared_ptr<const Int8Scheme> int8;         // what INT8 and FP8 go by; may be null
  int architecture = 90;                          // of the GPU; Hopper's where none is at hand

  bool gpuHasBf16() const { return architecture >= 80; }
  bool gpuHasFp8() const { return architecture >= 89; }

  bool operator==(const CompileOptions&) const = default;
};

}  // namespace saker
