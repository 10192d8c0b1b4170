// A model's inputs, from --input, --shape and what the model declares.
#pragma once

#include "arguments.hpp"
#include "dnn/network.hpp"

namespace saker::cli {

struct InputSource {
  PlanKey::Input form;
  HostTensor fromFile;  // undefined for an input of seeded values
};

// Those of the model and of --range, by input name.
std::map<std::string, ShapeRange> findRanges(const Arguments& arguments, const Network& network);

// In the graph's order; absent for an input that nothing gives a shape to.
std::vector<std::optional<InputSource>> findInputs(const Arguments& arguments,
                                                   const Network& network);

// The file's values, or else seeded ones.
HostTensor valuesOf(const InputSource& source, uint32_t seed);

// Other values of the same kind, for warming up: a timed forward that reused an earlier result
// would then give wrong outputs.
HostTensor otherValues(const HostTensor& values);

}  // namespace saker::cli
