// Which factory serves which op. cuda4dnn/target must take the same ops.
#include "primitives/factories.hpp"

namespace saker::cuda {
namespace {

struct Row {
  std::string_view op;
  Factory factory;
};

constexpr Row kRows[] = {
    {"Conv", convolutionCandidates}, {"ConvTranspose", convolutionCandidates},
    {"Copy", copyCandidates},        {"Elementwise", elementwiseCandidates},
    {"Gather", gatherCandidates},    {"GatherElements", gatherCandidates},
    {"GatherND", gatherCandidates},  {"LayerNorm", layerNormCandidates},
    {"MatMul", productCandidates},   {"Pad", padCandidates},
    {"Pool", poolCandidates},        {"Range", rangeCandidates},
    {"Reduce", reduceCandidates},    {"Resize", resizeCandidates},
    {"Softmax", softmaxCandidates},
};

}  // namespace

Factory findFactory(std::string_view op) {
  for (const Row& row : kRows) {
    if (row.op == op) return row.factory;
  }
  return nullptr;
}

}  // namespace saker::cuda
