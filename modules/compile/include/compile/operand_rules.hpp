// Checks layouts against a target's rules, for the compiler and for steps resolved during a run.
#pragma once

#include "compile/target.hpp"

namespace saker {

OperandRule ruleAt(const std::vector<OperandRule>& rules, size_t operand);

// What the target says, or what holds on every target for the ops that it is not asked about. An
// input of unknown rank is presented with four unknown sizes.
Support supportOf(const Target& target, const Op& op, std::span<const TensorInfo* const> inputs,
                  Precision precision);

// `offset` is the first element's, from an aligned address.
bool isArranged(Arrangement arrangement, const Layout& layout, int64_t offset);
bool isStored(Storage storage, DType stored, Precision precision);
// Whether a primitive can take the operand at all.
bool meets(const OperandRule& rule, const Layout& layout, int64_t offset, Precision precision);

// The stored type nearest to `stored` that the rule allows.
DType storedTypeFor(Storage storage, DType stored, Precision precision);
Layout packedFor(Arrangement arrangement, DType stored, const Shape& shape);

// A result's layout where its consumers don't care: what its rule asks for or, with no such wish,
// the order of the largest input of its rank.
Layout naturalLayout(const OperandRule& rule, DType stored, const Shape& shape,
                     std::span<const Layout> inputs);

}  // namespace saker
