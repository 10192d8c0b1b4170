// A model's inputs, from --input, --shape and what the model declares.
#pragma once

#include <saker/inference.hpp>

#include "arguments.hpp"
#include "messages.hpp"

namespace saker::cli {

struct InputSource {
  Port form;
  std::string file;  // empty for an input of seeded values
  Tensor fromFile;
};
// In the model's order; absent for an input that nothing gives a shape to.
using InputSources = std::vector<std::optional<InputSource>>;

// Those of --range, by input name.
std::map<std::string, Options::ShapeRange> findRanges(const Arguments& arguments,
                                                      const Engine& engine);

InputSources findInputs(const Arguments& arguments, const Engine& engine);

// The file's values, or else seeded ones.
Tensor valuesOf(const InputSource& source, uint32_t seed);

// Other values of the same kind, for warming up: a timed forward that reused an earlier result
// would then give wrong outputs.
Tensor otherValues(const Tensor& values);

}  // namespace saker::cli
