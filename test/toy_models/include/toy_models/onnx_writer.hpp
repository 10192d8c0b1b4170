// Writes small ONNX files byte by byte, with no use of the code that reads them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace saker::test {

class OnnxWriter {
 public:
  using Sizes = std::vector<int64_t>;  // -1 for a symbolic size
  using Names = std::vector<std::string>;
  enum Type { kFloat = 1, kUInt8 = 2, kInt64 = 7, kBool = 9, kFloat16 = 10 };

  // Attributes, for node(); several are joined with +.
  static std::string integer(const std::string& name, int64_t value);
  static std::string integers(const std::string& name, const Sizes& values);

  OnnxWriter& input(const std::string& name, const Sizes& shape, Type type = kFloat);
  OnnxWriter& output(const std::string& name, const Sizes& shape, Type type = kFloat);
  OnnxWriter& constant(const std::string& name, const Sizes& shape,
                       const std::vector<float>& values);
  OnnxWriter& integerConstant(const std::string& name, const Sizes& values);
  // Floats that fill the file `location`, beside the model.
  OnnxWriter& external(const std::string& name, const Sizes& shape, const std::string& location);
  // Seeded by the name, uniform in [low, high).
  OnnxWriter& seeded(const std::string& name, const Sizes& shape, float low, float high);
  OnnxWriter& node(const std::string& name, const std::string& op, const Names& inputs,
                   const Names& outputs, const std::string& attributes = "");

  OnnxWriter& metadata(const std::string& key, const std::string& value);

  // Of opset 16.
  std::vector<unsigned char> bytes() const;

 private:
  std::string graph_;
  std::string metadata_;
};

}  // namespace saker::test
