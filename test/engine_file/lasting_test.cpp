// Every graph comes back as it was stored, and what earlier releases stored still opens.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <regex>

#include "affine_layer.hpp"
#include "cases/case_folder.hpp"
#include "compile/int8.hpp"
#include "engine_file/engine_file.hpp"
#include "import/files.hpp"
#include "nested_nodes.hpp"
#include "support/harness.hpp"

namespace saker::test {
namespace {

using Path = std::filesystem::path;

constexpr const char* kReleased = "test/engine_file/released";

// All that a graph means, whatever the numbers of its values.
std::string describe(const Graph& graph) {
  std::map<ValueId, size_t> numbers;
  const auto describeValue = [&](ValueId value) {
    if (value == kNoValue) return text(" none");
    const TensorInfo& info = graph.info(value);
    const std::string_view bytes(static_cast<const char*>(info.constant.data()),
                                 info.constant.bytes());
    return text(" %", numbers.emplace(value, numbers.size()).first->second, ":", info.type,
                info.shape ? text(*info.shape) : "",
                info.constant ? text("=", std::hash<std::string_view>()(bytes)) : "");
  };
  const auto describePort = [&](const GraphPort& port) {
    return text(port.name, describeValue(port.value), " as ", port.storedType,
                port.declaredShape ? text(*port.declaredShape) : "", "\n");
  };
  std::string out;
  for (const GraphPort& port : graph.inputs) out += "input " + describePort(port);
  for (const Node& node : graph.nodes) {
    const std::vector<const Graph*> subgraphs = subgraphsOf(node.op);
    out += subgraphs.empty() ? node.op.key() : std::string(node.op.name());
    for (const Graph* subgraph : subgraphs) out += text("{\n", describe(*subgraph), "}");
    if (const auto* loop = node.op.as<ops::Loop>()) out += text(loop->carried, " ", loop->joined);
    for (const ValueId input : node.inputs) out += describeValue(input);
    out += " ->";
    for (const ValueId output : node.outputs) out += describeValue(output);
    out += text(" of ", Ints(node.layers.begin(), node.layers.end()), "\n");
  }
  for (const GraphPort& port : graph.outputs) out += "output " + describePort(port);
  for (const auto& [name, port] : graph.tensors) out += text(name, ": ", describePort(port));
  for (const SourceLayer& layer : graph.layers) {
    out += text(layer.name, " ", layer.type, testing::PrintToString(layer.outputs),
                testing::PrintToString(layer.inputs));
    for (const ValueId weights : layer.weights) out += describeValue(weights);
    out += "\n";
  }
  return out;
}

TEST(RoundTrip, KeepsEveryOpCase) {
  const char* chosen = std::getenv("SAKER_TEST_CASES");
  const std::vector<Path> folders = caseFolders(chosen != nullptr ? chosen : SAKER_DEFAULT_CASES);
  if (folders.empty()) GTEST_SKIP() << "no op cases; test/ops/make_cases.py writes them";
  for (const Path& folder : folders) {
    SCOPED_TRACE(folder.filename());
    const Graph graph = loadCase(folder).graph;
    const std::string bytes = encodeEngineFile({graph, Precision::Tf32, "tuning"});
    const EngineFile back = decodeEngineFile(bytes);
    EXPECT_EQ(describe(back.graph), describe(graph));
    EXPECT_TRUE(encodeEngineFile(back) == bytes);
  }
}

HostTensor attached(const Graph& graph, std::string_view role, const GraphPort& port) {
  const GraphPort& holder = graph.findTensor(text(role, " ", port.name));
  return graph.info(holder.value).constant.converted(holder.storedType);
}

class ReleasedFiles : public testing::TestWithParam<std::string> {};

// recorder/record.cpp made them. They are never changed: a new op comes in a new file.
TEST_P(ReleasedFiles, GiveTheirExpectedOutputs) {
  const Configuration& where = configuration(GetParam());
  if (const std::string reason = whyUnavailable(where); !reason.empty()) GTEST_SKIP() << reason;
  for (const auto& entry : std::filesystem::directory_iterator(kReleased)) {
    const Graph graph = decodeEngineFile(readFile(entry.path())).graph;
    std::vector<HostTensor> inputs;
    inputs.reserve(graph.inputs.size());
    for (const GraphPort& input : graph.inputs) inputs.push_back(attached(graph, "given", input));
    const std::vector<HostTensor> outputs = run(graph, inputs, where).outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const HostTensor expected = attached(graph, "expected", graph.outputs[i]);
      EXPECT_EQ(differenceBetween(outputs[i], expected, toleranceOf(where)), "")
          << entry.path() << " " << graph.outputs[i].name;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, ReleasedFiles, testing::Values("cpu", "planned_fp32", "cuda_fp32"),
                         [](const auto& each) { return each.param; });

TEST(Released, FirstVersionKeepsItsDefaults) {
  const EngineFile file = decodeEngineFile(readFile(text(kReleased, "/version1.saker")));
  EXPECT_EQ(file.precision, Precision::Fp16);
  EXPECT_EQ(file.tuning, "of no backend, so to be discarded");
  const GraphPort& input = file.graph.inputs.back();
  const Shape shape = attached(file.graph, "given", input).shape();
  const ShapeRange range{Shape(shape.size(), 1), shape, Shape(shape.size(), 9999)};
  EXPECT_TRUE(file.shapeRanges == (std::map<std::string, ShapeRange>{{input.name, range}}));
}

TEST(Released, ScalesKeepTheirMeaning) {
  EXPECT_EQ(decodeEngineFile(readFile(text(kReleased, "/version1.saker"))).int8, nullptr);
  EngineFile file = decodeEngineFile(readFile(text(kReleased, "/quantized.saker")));
  ASSERT_NE(file.int8, nullptr);
  Int8Scheme scheme = *file.int8;
  EXPECT_EQ(scheme.ranges.at({1, true}).low, -2);
  EXPECT_EQ(scheme.ranges.at({1, true}).high, 3);
  EXPECT_FALSE(scheme.perChannel);
  EXPECT_EQ(scheme.keptFloat, std::set{2});
  EXPECT_TRUE(scheme.pinned.at(0));
  EXPECT_EQ(scheme.inputRanges.at(0).high, 5);
  EXPECT_EQ(scheme.outputRanges.at(0).high, 7);
  EXPECT_EQ(scheme.means.at(1).toInts(), (Ints{8, 9}));

  scheme.keptFloat.insert(9999);
  file.int8 = std::make_shared<const Int8Scheme>(scheme);
  EXPECT_ANY_THROW(decodeEngineFile(encodeEngineFile(file)));
}

TEST(Released, FilesUseEveryStoredOp) {
  std::set<std::string_view> used;
  for (const auto& entry : std::filesystem::directory_iterator(kReleased)) {
    const Graph graph = decodeEngineFile(readFile(entry.path())).graph;
    for (const Node* node : nestedNodes(graph)) used.insert(node->op.name());
  }
  for (const std::string_view name : storedOpNames()) EXPECT_TRUE(used.contains(name)) << name;
}

// The documented format is the frozen one, so these hold the headers to it: fields and enumerators
// that changed places would otherwise change what old files mean, unnoticed.
class Declarations : public testing::Test {
 protected:
  void SetUp() override {
    for (const auto& entry :
         std::filesystem::directory_iterator("modules/graph/include/graph/ops")) {
      headers_ += readFile(entry.path());
    }
    page_ = readFile("docs/engine-format.md");
    for (size_t at = 0; (at = headers_.find("//", at)) != std::string::npos;) {
      headers_.erase(at, headers_.find('\n', at) - at);
    }
    std::erase_if(headers_, [](char letter) { return letter == ' ' || letter == '\n'; });
    std::erase_if(page_, [](char letter) { return letter == ' ' || letter == '`'; });
  }

  // What follows the next `opening` in the headers, up to `closing`; `at` moves to its end.
  std::string next(size_t& at, std::string_view opening, char closing) const {
    const size_t start = headers_.find(opening, at) + opening.size();
    at = headers_.find(closing, start);
    return headers_.substr(start, at - start);
  }

  std::string headers_;
  std::string page_;
};

TEST_F(Declarations, OpsAreStoredAsDocumentedOrListedAsNotStored) {
  const std::vector<std::string_view> stored = storedOpNames();
  size_t documented = 0;
  for (size_t at = 0; headers_.find("kSignature{", at) != std::string::npos;) {
    const std::string name = next(at, "kSignature{\"", '"');
    if (std::ranges::count(stored, name) == 0) {
      EXPECT_NE(page_.find(text("|", name, "|notstored")), std::string::npos) << name;
      continue;
    }
    // An op's own list is the last before its shape rule; those of nested records come first.
    at = headers_.rfind("SAKER_FIELDS(", headers_.find("voidinfer(", at));
    const std::string row = text("|", name, "|", next(at, "SAKER_FIELDS(", ')'), "|");
    EXPECT_NE(page_.find(row), std::string::npos) << row;
    ++documented;
  }
  EXPECT_EQ(documented, stored.size());
}

TEST_F(Declarations, NestedRecordsKeepTheirFields) {
  for (const char* fields :
       {"strides,dilations,padsBegin,padsEnd,autoPad", "code", "function,type,args,a,b",
        "kind,alpha,beta", "type,scale,zeroPoint,isFloat8"}) {
    EXPECT_NE(headers_.find(text("SAKER_FIELDS(", fields, ")")), std::string::npos) << fields;
    EXPECT_NE(page_.find(text("|", fields, "|")), std::string::npos) << fields;
  }
}

TEST_F(Declarations, EnumeratorsKeepTheirValues) {
  const size_t table = page_.find("|Enum|Values");
  const std::string rows = page_.substr(table, page_.find("\n\n", table) - table) + "\n";
  const std::string types =
      std::regex_replace(readFile("modules/core/public/saker/types.hpp"), std::regex("///<.*"), "");
  std::ranges::copy_if(types, std::back_inserter(headers_),
                       [](char letter) { return letter != ' ' && letter != '\n'; });
  size_t checked = 0;
  for (size_t end = 0; (end = rows.find("|\n", end + 1)) != std::string::npos; ++checked) {
    if (checked < 2) continue;  // the table's head
    const size_t start = rows.rfind('|', end - 1) + 1;
    const std::string body = text(":uint8_t{", rows.substr(start, end - start));
    EXPECT_TRUE(headers_.find(body + "}") != std::string::npos ||
                headers_.find(body + ",}") != std::string::npos)
        << body;
  }
  EXPECT_GE(checked, 18);
}

}  // namespace
}  // namespace saker::test
