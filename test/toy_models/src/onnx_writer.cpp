// Writes small ONNX files byte by byte. The numbers are those of the fields in onnx.proto.
#include "toy_models/onnx_writer.hpp"

#include <random>

namespace saker::test {
namespace {

std::string varint(uint64_t value) {
  std::string out;
  for (; value >= 128; value >>= 7) out += static_cast<char>(value % 128 + 128);
  return out + static_cast<char>(value);
}

std::string number(int field, int64_t value) { return varint(field * 8) + varint(value); }

std::string block(int field, const std::string& content) {
  return varint(field * 8 + 2) + varint(content.size()) + content;
}

std::string numbers(int field, const OnnxWriter::Sizes& values) {
  std::string out;
  for (const int64_t value : values) out += number(field, value);
  return out;
}

std::string valueInfo(const std::string& name, const OnnxWriter::Sizes& shape, int type) {
  std::string dimensions;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string symbol = "size" + std::to_string(axis);
    dimensions += block(1, shape[axis] < 0 ? block(2, symbol) : number(1, shape[axis]));
  }
  return block(1, name) + block(2, block(1, number(1, type) + block(2, dimensions)));
}

}  // namespace

std::string OnnxWriter::integer(const std::string& name, int64_t value) {
  return block(5, block(1, name) + number(3, value) + number(20, 2));
}

std::string OnnxWriter::integers(const std::string& name, const Sizes& values) {
  return block(5, block(1, name) + numbers(8, values) + number(20, 7));
}

OnnxWriter& OnnxWriter::input(const std::string& name, const Sizes& shape, Type type) {
  graph_ += block(11, valueInfo(name, shape, type));
  return *this;
}

OnnxWriter& OnnxWriter::output(const std::string& name, const Sizes& shape, Type type) {
  graph_ += block(12, valueInfo(name, shape, type));
  return *this;
}

OnnxWriter& OnnxWriter::constant(const std::string& name, const Sizes& shape,
                                 const std::vector<float>& values) {
  const std::string raw(reinterpret_cast<const char*>(values.data()),
                        values.size() * sizeof(float));
  graph_ += block(5, numbers(1, shape) + number(2, kFloat) + block(8, name) + block(9, raw));
  return *this;
}

OnnxWriter& OnnxWriter::integerConstant(const std::string& name, const Sizes& values) {
  graph_ += block(
      5, number(1, std::ssize(values)) + number(2, kInt64) + numbers(7, values) + block(8, name));
  return *this;
}

OnnxWriter& OnnxWriter::external(const std::string& name, const Sizes& shape,
                                 const std::string& location) {
  const std::string place = block(13, block(1, "location") + block(2, location)) + number(14, 1);
  graph_ += block(5, numbers(1, shape) + number(2, kFloat) + block(8, name) + place);
  return *this;
}

OnnxWriter& OnnxWriter::seeded(const std::string& name, const Sizes& shape, float low, float high) {
  size_t count = 1;
  for (const int64_t size : shape) count *= size;
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution(low, high)(random);
  return constant(name, shape, values);
}

OnnxWriter& OnnxWriter::node(const std::string& name, const std::string& op, const Names& inputs,
                             const Names& outputs, const std::string& attributes) {
  std::string fields;
  for (const std::string& input : inputs) fields += block(1, input);
  for (const std::string& output : outputs) fields += block(2, output);
  graph_ += block(1, fields + block(3, name) + block(4, op) + attributes);
  return *this;
}

OnnxWriter& OnnxWriter::metadata(const std::string& key, const std::string& value) {
  metadata_ += block(14, block(1, key) + block(2, value));
  return *this;
}

std::vector<unsigned char> OnnxWriter::bytes() const {
  const std::string model =
      number(1, 7) + block(7, graph_ + block(2, "toy")) + block(8, number(2, 16)) + metadata_;
  return {model.begin(), model.end()};
}

}  // namespace saker::test
