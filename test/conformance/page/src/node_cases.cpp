// Sorts ONNX's node cases by whether they import, and tabulates their ops.
#include "conformance/node_cases.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "import/import.hpp"
#include "import/onnx_ops.hpp"
#include "support/harness.hpp"

namespace saker::test {
namespace {

constexpr std::string_view kDifferingCases[] = {
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
};

struct Tally {
  int cases = 0;
  int onGpu = 0;
};

struct Survey {
  std::map<std::string, Tally, std::less<>> byOp;
  int withoutFallback = 0;
};

Survey survey(const NodeCases& cases) {
  Survey result;
  for (const std::filesystem::path& folder : cases.accepted) {
    const Case loaded = loadCase(folder);
    const Plan plan = makeEngine(loaded.graph, configuration("planned_fp32"))
                          ->plan(keyFor(loaded.graph, loaded.dataSets[0].inputs));
    std::set<std::string> types;
    std::set<std::string> fallen;
    for (const SourceLayer& layer : loaded.graph.layers) types.insert(layer.type);
    for (const Fallback& fallback : plan.fallbacks) fallen.insert(fallback.type);
    for (const std::string& type : types) {
      ++result.byOp[type].cases;
      result.byOp[type].onGpu += fallen.contains(type) ? 0 : 1;
    }
    result.withoutFallback += fallen.empty() ? 1 : 0;
  }
  return result;
}

// Empty for an op that never falls back.
std::string_view fallbacksOf(const Tally& tally) {
  return tally.onGpu == tally.cases ? "" : tally.onGpu == 0 ? "All cases" : "Some cases";
}

constexpr std::string_view kIntroduction = R"(# ONNX operators

<!-- Generated: build/release/bin/operators_page > docs/operators.md -->

Saker reads ONNX files of any opset, with external data in the model's folder, symbolic sizes, inputs
of no declared rank, subgraphs and model-local functions. Tensors may be bool, integers of 8 to 64
bits, float32, float64, float16 or bfloat16; the last two are computed as float32. Weights and Q/DQ
pairs may also have 8-bit floats and types under 8 bits. A model with other ops than those below is
refused, with a list of all of them.

| A file that is | Is read |
|---|---|
| Saved by ONNX Runtime's optimiser or its transformer tools | As its plain form. The level `ORT_ENABLE_ALL` lays convolutions out for one processor, which is refused: save at `ORT_ENABLE_EXTENDED`. |
| Quantised by ONNX Runtime, statically or dynamically | As [INT8 steps](int8.md) |
| Exported for TensorRT or by MMDeploy | With its plugins as ordinary ops, in whatever domain. Suppression keeps fixed sizes, so it stays inside a CUDA graph. |
| Written with an op ahead of its opset | With the op's first meaning. Here and in a plugin, an unknown attribute is an error. |

Not supported: sequences, optionals, maps, 8-bit floats and types under 8 bits as a model's inputs or
outputs; strings, sparse tensors and complex numbers; random and training ops; ONNX-ML; and plugins
for rotated boxes.

## Conformance

`build/release/bin/test_conformance` runs the node cases of the `onnx` 1.22 package, on the CPU and
on a GPU if there is one. A case passes or is refused at import with a message; a wrong result fails
the test. `SAKER_ONNX_CASES` names the cases' folder where the build did not find the package.

Two cases are left out, which resize by fractional scales with `align_corners`. ONNX's reference stops
short of the last pixel there. Saker ends on it, as PyTorch and ONNX Runtime do.

)";

constexpr std::string_view kOpsHead = R"(
## Ops

Each op runs on the CPU. Opsets are followed up to )";

constexpr std::string_view kCudaHead = R"(
## On CUDA

The ops that are not listed here have no fallback in the float32 plans of their node cases, or of the
op tests where ONNX has no case.
`saker inspect --backend cuda` gives the reason for a fallback in a given model.

| Falls back to the CPU in | Ops |
|---|---|
)";

// A row for each key, with the ops that have it.
template <class Key>
std::string rowsOf(const std::map<Key, std::vector<std::string_view>>& groups) {
  std::string rows;
  for (const auto& [key, types] : groups) {
    rows += text("| ", key, " | ", types.front());
    for (size_t i = 1; i < types.size(); ++i) rows += text(", ", types[i]);
    rows += " |\n";
  }
  return rows;
}

}  // namespace

NodeCases findNodeCases() {
  const char* chosen = std::getenv("SAKER_ONNX_CASES");
  NodeCases cases{chosen != nullptr ? chosen : SAKER_DEFAULT_ONNX_CASES};
  for (const std::filesystem::path& folder : caseFolders(cases.root)) {
    if (std::ranges::count(kDifferingCases, folder.filename().string()) > 0) {
      ++cases.differing;
      continue;
    }
    try {
      importModelFiles(folder / "model.onnx");
      cases.accepted.push_back(folder);
    } catch (const std::exception& error) {
      cases.refused[folder.filename()] = error.what();
    }
  }
  return cases;
}

std::string operatorsPage(const NodeCases& cases) {
  Survey found = survey(cases);
  found.byOp["Constant"] = {1, 1};  // it is no layer, and no step
  std::map<std::string_view, std::vector<std::string_view>> byOrigin;
  std::map<std::string_view, std::vector<std::string_view>> byFallbacks;
  std::map<std::string_view, std::vector<std::string_view>> byLimits;
  for (const OnnxOp& op : supportedOnnxOps()) {
    constexpr std::string_view kRuntime = "com.microsoft.";
    const bool isRuntimes = op.type.starts_with(kRuntime);
    const bool isPlugin = op.firstOpset == kPlugin || op.type.starts_with("mmdeploy.");
    byOrigin[isRuntimes ? "`com.microsoft`"
             : isPlugin ? "Plugins"
                        : "ONNX"]
        .push_back(op.type.substr(isRuntimes ? kRuntime.size() : 0));
    byFallbacks[fallbacksOf(found.byOp[std::string(op.type)])].push_back(op.type);
    byLimits[op.limits].push_back(op.type);
  }
  byFallbacks.erase("");
  byLimits.erase("");
  return text(kIntroduction, "| Cases | Pass | Of those, planned for CUDA with no ",
              "fallback | Refused |\n|---|---|---|---|\n| ", cases.count(), " | ",
              cases.accepted.size(), " | ", found.withoutFallback, " | ", cases.refused.size(),
              " |\n", kOpsHead, kNewestOnnxOpset, ".\n\n| From | Ops |\n|---|---|\n",
              rowsOf(byOrigin), "\n## Limits\n\n| Limit | Ops |\n|---|---|\n", rowsOf(byLimits),
              kCudaHead, rowsOf(byFallbacks));
}

}  // namespace saker::test
