// The table of rules, each of which says whether, and with what operands, CUDA takes an op.
#pragma once

#include "compile/target.hpp"
#include "graph/op_table.hpp"

namespace saker::cuda {

using Rule = Support (*)(const Op& op, const Inference& inputs, Precision precision);
using RuleTable = OpTable<Rule>;

// One for each file of rules; target.cpp calls each.
void addKernelRules(RuleTable& table);
void addLinearRules(RuleTable& table);

}  // namespace saker::cuda
