// Gives a primitive its operands in the layouts that it wants, through the workspace.
#pragma once

#include "elementwise/element_loop.hpp"
#include "runtime/backend.hpp"

namespace saker::cpu {

using PrimitivePtr = std::shared_ptr<const Primitive>;

// Lays parts of a workspace end to end.
class WorkspaceSize {
 public:
  // Returns the part's offset.
  size_t reserve(size_t bytes);
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

inline void* workspaceAt(const Launch& launch, size_t offset) {
  return static_cast<std::byte*>(launch.workspace) + offset;
}

// Say which layouts are wanted, make the primitive for those, then wrap it. An operand that already
// lies as wanted is not copied, and a constant with no buffer is given an address.
class Staging {
 public:
  explicit Staging(const Step& step);

  // As the primitive will find them.
  const std::vector<Layout>& inputs() const { return inputs_; }
  const std::vector<Layout>& outputs() const { return outputs_; }

  // At most once for an operand. `layout` is packed and has the operand's shape.
  void wantInput(size_t index, const Layout& layout);
  void wantOutput(size_t index, const Layout& layout);

  PrimitivePtr wrap(PrimitivePtr primitive) &&;

 private:
  class Wrapper;
  struct Move {
    size_t operand;
    size_t offset;  // in the workspace
    ElementLoop copy;
  };

  std::vector<Layout> inputs_;
  std::vector<Layout> outputs_;
  std::vector<HostTensor> constants_;  // by input; defined where it stands in for a buffer
  std::vector<Move> before_;
  std::vector<Move> after_;
  WorkspaceSize workspace_;
};

}  // namespace saker::cpu
