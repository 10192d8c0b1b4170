// The graph passes, each a list of small rules.
#pragma once

#include "compile/compiler.hpp"

namespace saker {

class Rewrite;

// Looks at a node and what it reads. To replace it, a rule adds nodes and returns the values that
// stand for the node's outputs; otherwise it returns none.
using Rule = Values (*)(Rewrite& at);

struct Pass {
  std::string_view name;
  bool fuses = true;  // left out when fusion is off
  std::vector<Rule> rules;
  // For what no local rule can decide: runs on the whole graph before the rules do. If it returns
  // false, the pass has nothing to do.
  bool (*prepare)(Graph& graph, Compilation& compilation) = nullptr;
  // Leaves it to the next pass to fold what is much larger than its operands, as its rules may make
  // that needless. A Range is still folded.
  bool defersGrowth = false;
};

// In the order in which they run.
const std::vector<Pass>& passes();

// Runs the first passes, after which all shapes that the inputs decide are known.
void simplify(Graph& graph, Compilation& compilation);

// Visits the nodes in order, and then those that rules add. Every pass also infers shapes, folds
// constants, merges nodes that compute the same, and drops what nothing reads. A graph is
// `settled` if it is as another pass left it. All that is then done already, up to the first
// change.
void runPass(const Pass& pass, Graph& graph, Compilation& compilation, bool settled = false);

}  // namespace saker
