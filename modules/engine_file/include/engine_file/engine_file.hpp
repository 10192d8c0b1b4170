// Engine files: an imported graph with its defaults and tuning results. See docs/engine-format.md.
#pragma once

#include "compile/options.hpp"
#include "graph/graph.hpp"

namespace saker {

struct EngineFile {
  Graph graph;
  Precision precision = Precision::Fp32;
  std::string tuning;  // a TuningRecord's bytes; may be empty
  std::map<std::string, ShapeRange> shapeRanges;
  std::shared_ptr<const Int8Scheme> int8;  // may be null
  std::map<std::string, std::string> metadata;
};

// Fails, naming the layer, on an op that has no stored form.
std::string encodeEngineFile(const EngineFile& file);
// Trusts nothing in `bytes`, which are not needed afterwards.
EngineFile decodeEngineFile(std::string_view bytes);

// Leaves the whole file at `path`, or what was there before. Errors do not name it.
void writeEngineFile(const std::string& path, const EngineFile& file);
// By the name's ending or the first bytes.
bool isEngineFile(const std::string& path);

// The names of the ops that have a stored form.
std::vector<std::string_view> storedOpNames();

}  // namespace saker
