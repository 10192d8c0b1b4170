// Models that a test spells out, and their results.
#pragma once

#include <gmock/gmock.h>

#include "cases/case_folder.hpp"
#include "cpu/cpu.hpp"
#include "import/import.hpp"

namespace saker::test {

struct Model {
  ModelFormat format;
  std::string config;
  std::string weights;

  Graph read() const { return importModel(format, {weights, config}); }
  Model replaced(const std::string& part, const std::string& other) const {
    Model changed = *this;
    size_t at = config.find(part);
    EXPECT_NE(at, std::string::npos) << part;
    for (; at != std::string::npos; at = changed.config.find(part, at + other.size())) {
      changed.config.replace(at, part.size(), other);
    }
    return changed;
  }
  Model withWeights(std::string other) const { return {format, config, std::move(other)}; }
};

inline std::string darknetWeights(const std::vector<float>& numbers) {
  std::string bytes(20, '\0');
  bytes[4] = 2;
  return bytes.append(reinterpret_cast<const char*>(numbers.data()), 4 * numbers.size());
}

// Each letter of `inputs` names one.
inline Model caffeLayer(const std::string& type, const std::string& fields,
                        const std::string& inputs) {
  Model model{ModelFormat::Caffe, "layer { name: 'y' top: 'y' type: '" + type + "' " + fields};
  for (const char input : inputs) model.config += " bottom: '" + std::string(1, input) + "'";
  model.config += "}";
  for (const char input : inputs) model.config += " input: '" + std::string(1, input) + "'";
  return model;
}

inline std::vector<double> resultFor(const Model& model, const std::vector<HostTensor>& inputs) {
  return evaluateNodeByNode(model.read(), inputs, cpu::evaluate)->at(0).toDoubles();
}

inline auto areNear(const std::vector<double>& expected) {
  return testing::Pointwise(testing::DoubleNear(1e-4), expected);
}

}  // namespace saker::test
