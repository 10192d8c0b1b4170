// What a user can choose about a plan.
#pragma once

#include <set>

#include "compile/target.hpp"

namespace saker {

struct CompileOptions {
  Precision precision = Precision::Fp32;
  // False keeps a step for each source layer that computes; constants are still folded.
  bool fusion = true;
  // False makes it an error if the GPU does not take a layer. Forced layers are no error.
  bool allowFallback = true;
  std::set<std::string> forcedToCpu;  // layer names
  // Fewer GPU steps than this between two CPU steps run on the CPU too.
  int minSegmentSize = 1;

  bool operator==(const CompileOptions&) const = default;
};

}  // namespace saker
