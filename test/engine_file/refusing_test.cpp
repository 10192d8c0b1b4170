// Files that are damaged, newer or malformed, and graphs that cannot be stored.
#include <gmock/gmock.h>
#include <zlib.h>

#include <cstring>
#include <functional>
#include <random>

#include "engine_file/engine_file.hpp"
#include "graph/builder.hpp"
#include "graph/ops/control.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "import/files.hpp"
#include "support/errors.hpp"

namespace saker::test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;

constexpr size_t kVersionOffset = 8;
constexpr size_t kSizeOffset = 12;
constexpr size_t kHeaderBytes = 24;
constexpr size_t kChecksumBytes = 4;

// Values: 0 x, 1 the weights, 2 the product, 3 its Relu, 4 y.
Graph smallGraph() {
  Graph graph;
  Builder builder(graph);
  const ValueId x = builder.addInput("x", DType::Float32, Shape{1, 2});
  builder.beginLayer("dense", "Gemm");
  const ValueId weights = builder.constant(HostTensor::of<float>({2, 2}, {1, 2, 3, 4}));
  const ValueId active = builder.apply(Function::Relu, {builder.add(ops::MatMul{}, {x, weights})});
  builder.nameTensor("y", builder.add(ops::Reduce{ops::Reduce::Kind::Product, false}, {active}));
  builder.addOutput("y");
  return graph;
}

std::string smallFile() { return encodeEngineFile({smallGraph()}); }

template <class T>
void put(std::string& bytes, size_t offset, T value) {
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

// Mends the size and both checksums, as another writer would have them.
std::string sealed(std::string bytes) {
  put<uint64_t>(bytes, kSizeOffset, bytes.size());
  for (const size_t end : {kHeaderBytes - kChecksumBytes, bytes.size() - kChecksumBytes}) {
    put<uint32_t>(bytes, end, crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), end));
  }
  return bytes;
}

// The small file with `from` replaced in the section `tag`.
std::string edited(const std::string& tag, const std::string& from, const std::string& to) {
  std::string bytes = smallFile();
  const size_t sizeAt = bytes.find(tag) + 8;
  uint64_t size = 0;
  std::memcpy(&size, bytes.data() + sizeAt, sizeof size);
  put<uint64_t>(bytes, sizeAt, size + to.size() - from.size());
  return sealed(bytes.replace(bytes.find(from, sizeAt + sizeof size), from.size(), to));
}

std::string withSection(const std::string& tag, char flags) {
  const std::string section = tag + flags + "\0\0\0\1\0\0\0\0\0\0\0?"s;
  return sealed(smallFile().insert(kHeaderBytes, section));
}

std::string refusalOf(const std::string& bytes) {
  return errorOf([&] { decodeEngineFile(bytes); });
}

TEST(Refusing, AFileCutAnywhere) {
  const std::string bytes = smallFile();
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_THAT(refusalOf(bytes.substr(0, size)), HasSubstr("cut short")) << size;
  }
}

TEST(Refusing, AFileWithAnyBitAltered) {
  std::string bytes = smallFile();
  for (char& byte : bytes) {
    for (int bit = 0; bit < 8; ++bit) {
      const char kept = std::exchange(byte, static_cast<char>(byte ^ (1 << bit)));
      ASSERT_THAT(refusalOf(bytes), HasSubstr("altered")) << &byte - bytes.data();
      byte = kept;
    }
  }
  EXPECT_THAT(refusalOf(bytes + "\n"), HasSubstr("altered"));
}

TEST(Refusing, WhatOnlyANewerReleaseWrites) {
  std::string nextVersion = smallFile();
  put<uint32_t>(nextVersion, kVersionOffset, 2);
  const std::pair<std::string, const char*> cases[] = {
      {sealed(nextVersion), "found format version 2, expected at most 1"},
      {withSection("NEXT", 1), "the section NEXT"},
      {edited("GRPH", "MatMul", "MatMix"), "the op 'MatMix'"},
      {edited("GRPH", "Relu", "Zelu"), "the function 'Zelu'"},
      {edited("GRPH", "Reduce\3\2\4\0"s, "Reduce\3\2\x7f\0"s), "the kind of reduction 127"},
      {edited("GRPH", "Reduce\3\2\4\0"s, "Reduce\4\3\4\0\1"s), "all 3 fields"},
  };
  for (const auto& [bytes, what] : cases) {
    EXPECT_THAT(refusalOf(bytes), AllOf(HasSubstr("newer"), HasSubstr(what)));
  }
}

TEST(Growing, AnUnknownOptionalSectionIsSkipped) {
  EXPECT_TRUE(encodeEngineFile(decodeEngineFile(withSection("NOTE", 0))) == smallFile());
}

TEST(Growing, AFieldThatAnOlderFileLacksKeepsItsDefault) {
  const EngineFile file = decodeEngineFile(edited("GRPH", "Reduce\3\2\4\0"s, "Reduce\2\1\4"));
  const auto& reduce = file.graph.nodes.back().op.get<ops::Reduce>();
  EXPECT_EQ(reduce.kind, ops::Reduce::Kind::Product);
  EXPECT_EQ(reduce.keepDims, ops::Reduce().keepDims);
}

TEST(Refusing, MalformedSections) {
  const std::pair<std::string, const char*> cases[] = {
      {withSection("GRPH", 1), "two sections"},
      {edited("LAYR", "\1\5", "\xff\xff\xff\xff\x0f\5"), "does not fit"},
      {edited("LAYR", "\1\5", std::string(10, '\xff') + "\5"), "more than 64 bits"},
      {edited("LAYR", "\1y\0\0"s, "\1y\0\0?"s), "left over"},
      {edited("LAYR", "\1y\0\0"s, "\1y\1\1q\0"s), "no tensor has the name 'q'"},
      {edited("LAYR", "\1y\0\0"s, "\1y\0\1\0"s), "weights of layer 'dense' are not constant"},
      {edited("LAYR", "\1y", "\1z"), "no tensor has the name 'z'"},
      {edited("DATA", "\2\0\x10"s, "\2\0\x11?"s), "takes 16 bytes, found 17"},
      {edited("DATA", "\2\0\x10"s, "\2\1\x10"s), "cannot reshape"},
      {edited("DATA", "\2\0\x10"s, "\2\x0b\x10"s), "cannot be of float16"},
      {edited("GRPH", "Reduce\3\2\4\0\1\6"s, "Reduce\3\2\4\0\1\x08"s), "4 earlier values, found 4"},
      {edited("GRPH", "Reduce\3\2\4\0"s, "Reduce\3\2\4\2"), "expected 0 or 1"},
      {edited("GRPH", "\6Reduce\3\2\4\0"s, "\2If\3\2\0\0"s), "graph 0 is missing or used twice"},
      {edited("GRPH", "\6Reduce\3\2\4\0"s, "\2If\1\0"s), "a subgraph is missing"},
  };
  for (const auto& [bytes, what] : cases) EXPECT_THAT(refusalOf(bytes), HasSubstr(what));
}

void editRelu(Graph& graph, size_t index, const Instruction& instruction) {
  ScalarProgram program = graph.nodes[1].op.get<ops::Elementwise>().program;
  program.code[index] = instruction;
  graph.nodes[1].op = ops::Elementwise{program};
}

// y = x, inside `depth` Ifs.
Graph nestedGraph(int depth, DType innermost = DType::Float32) {
  Graph graph;
  Builder builder(graph);
  ValueId value = builder.addInput("x", depth == 0 ? innermost : DType::Float32, Shape{1});
  if (depth == 0) {
    value = builder.cast(value, DType::Float32);
  } else {
    const ops::If choice{std::make_shared<Graph>(nestedGraph(depth - 1, innermost)),
                         std::make_shared<Graph>(nestedGraph(0))};
    value = builder.add(choice, {builder.cast(value, DType::Bool), value});
  }
  builder.nameTensor("y", value);
  builder.addOutput("y");
  return graph;
}

TEST(Refusing, MalformedGraphs) {
  constexpr DType kFloat = DType::Float32;
  const std::pair<std::function<void(Graph&)>, const char*> cases[] = {
      {[](Graph& g) { g.nodes[0].layers = {1}; }, "one of 1 layers, found 1"},
      {[](Graph& g) { g.nodes[0].inputs.pop_back(); }, "layer 'dense' (Gemm): MatMul needs 2"},
      {[](Graph& g) { g.nodes[0].outputs.push_back(g.addValue({})); }, "cannot have 2 outputs"},
      {[](Graph& g) {
         g.nodes[0].inputs = {0, 1, kNoValue, 0};
       },
       "fused MatMul"},
      {[](Graph& g) { g.values[1].constant = HostTensor::zeros(kFloat, {}); }, "cannot multiply"},
      {[](Graph& g) { g.values[2].type = DType::Int8; }, "is stored with int8"},
      {[](Graph& g) { g.outputs[0].storedType = DType::Int64; }, "declared as int64"},
      {[](Graph& g) {
         g.inputs[0].declaredShape = Shape{1, -2};
       },
       "negative size"},
      {[](Graph& g) {
         editRelu(g, 0, {Function::Input, kFloat, {1}});
       },
       "not one of the node's 1"},
      {[](Graph& g) { editRelu(g, 0, {Function::Literal}); }, "leaves an input unread"},
      {[](Graph& g) {
         editRelu(g, 1, {Function::Relu, kFloat, {1}});
       },
       "have the argument 1"},
      {[](Graph& g) { editRelu(g, 1, {Function::Xor}); }, "Xor does not take float32"},
      {[](Graph& g) { editRelu(g, 1, {Function::Less}); }, "(Less) gives bool"},
      {[](Graph& g) {
         editRelu(g, 1, {Function::Cast, DType::Float16});
       },
       "stored with float16"},
      {[](Graph& g) { g = nestedGraph(1, DType::Int64); }, "takes int64, found float32"},
      {[](Graph& g) { g = nestedGraph(65); }, "nest more than 64 deep"},
      {[](Graph& g) { g = nestedGraph(64); }, kNothingThrown},
  };
  for (const auto& [spoil, what] : cases) {
    Graph graph = smallGraph();
    spoil(graph);
    EXPECT_THAT(refusalOf(encodeEngineFile({graph})), HasSubstr(what));
  }
}

TEST(Refusing, ARangeThatDoesNotFitTheGraph) {
  const ShapeRange falling{{4, 2}, {2, 2}, {1, 2}};
  EXPECT_THAT(refusalOf(encodeEngineFile({.graph = smallGraph(), .shapeRanges = {{"x", falling}}})),
              HasSubstr("the range of input 'x'"));
}

TEST(Refusing, ToStoreAnOpThatHasNoStoredForm) {
  Graph graph = smallGraph();
  graph.nodes[1].op = ops::Copy{};
  EXPECT_THAT([&] { encodeEngineFile({graph}); },
              testing::ThrowsMessage<std::exception>(
                  AllOf(HasSubstr("layer 'dense'"), HasSubstr("Copy, which has no stored form"))));
}

// Under the sanitizers this also shows that nothing is read out of bounds.
TEST(Refusing, RandomEditsGiveAnErrorOrASoundGraph) {
  const std::string original = readFile("test/engine_file/released/version1.saker");
  const size_t first = original.find("GRPH");
  const size_t count = original.find("DATA", first) - first;
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same edits each time
  int refused = 0;
  for (int edit = 0; edit < 200; ++edit) {
    std::string bytes = original;
    bytes[first + random() % count] = static_cast<char>(random() % (edit % 2 == 0 ? 8 : 256));
    std::optional<EngineFile> file;
    try {
      file = decodeEngineFile(sealed(bytes));
    } catch (const std::exception&) {
      ++refused;
      continue;
    }
    EXPECT_NO_THROW(file->graph.verify());
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace saker::test
