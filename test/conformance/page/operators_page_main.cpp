// Prints docs/operators.md.
#include <iostream>

#include "conformance/node_cases.hpp"

int main() {
  using namespace saker;
  try {
    const test::NodeCases cases = test::findNodeCases();
    require(cases.count() == test::kNodeCaseCount, "expected the ", test::kNodeCaseCount,
            " node cases of onnx 1.22, found ", cases.count(), "; set SAKER_ONNX_CASES");
    std::cout << test::operatorsPage(cases);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
