// ONNX's node cases, and the page that reports on them.
#pragma once

#include "cases/case_folder.hpp"

namespace saker::test {

// As many as onnx 1.22 ships. Other releases have other cases.
inline constexpr size_t kNodeCaseCount = 1765;

struct NodeCases {
  std::filesystem::path root;
  std::vector<std::filesystem::path> accepted;
  size_t differing = 0;  // those in which Saker follows PyTorch and ONNX Runtime instead
  std::map<std::string, std::string> refused;  // the importer's message, by case

  size_t count() const { return accepted.size() + differing + refused.size(); }
};

// Imports each case of SAKER_ONNX_CASES, or else of the onnx package that the build found.
NodeCases findNodeCases();

// The text of docs/operators.md. It plans each case for CUDA, which needs no GPU.
std::string operatorsPage(const NodeCases& cases);

}  // namespace saker::test
