// How a kernel walks the elements of operands that have one shape and any strides.
#pragma once

#include <cstddef>

#include "compile/plan.hpp"

namespace saker::cuda {

// An operand without its address.
struct Placement {
  Layout layout;
  size_t alignment = kBufferAlignment;  // of the first element, in bytes

  static Placement of(const Operand& operand) { return {operand.layout, operand.alignment()}; }
};

inline constexpr int kLoopThreads = 256;
inline constexpr int kTileSize = 32;

// How a thread reaches an operand's elements along axis 0 of its loop.
enum class Access : uint8_t {
  Strided,   // one by one
  Packed,    // all at once
  Repeated,  // they are one element
  Tiled,     // through shared memory, as the operand is contiguous along another axis
};

// All of a loop that its kernel's source depends on. Sizes and strides are arguments.
struct LoopForm {
  struct Operand {
    DType type = DType::Float32;
    Access access = Access::Strided;
    bool operator==(const Operand&) const = default;
  };
  std::vector<Operand> operands;  // the output, then the inputs
  int rank = 1;
  int width = 1;  // elements per thread, unless it is tiled
  bool wideIndices = false;

  bool isTiled() const;
  bool operator==(const LoopForm&) const = default;
};

struct Loop {
  LoopForm form;
  // Axis 0 is the output's fastest, unless only inputs move in packs. In a tiled loop, axis 1 is
  // that of the tiled inputs.
  std::vector<Layout> layouts;
};

// The output comes first, and all have its shape. `launchElements` counts all loops of the launch.
Loop planLoop(const std::vector<Placement>& operands, int64_t launchElements);

// The same walk in the form that takes any sizes, strides and alignments, with room for at least
// `leastRank` axes.
Loop generalized(Loop loop, int leastRank);

// The argument of a kernel that runs up to `capacity` loops of one form: `Jobs` in loop_source.cpp.
class LoopArguments {
 public:
  LoopArguments(std::span<const Loop> loops, size_t capacity);

  unsigned blocks() const { return blocks_; }
  // `addresses` are those of each loop's operands in turn.
  std::vector<std::byte> with(std::span<const void* const> addresses) const;

 private:
  void appendJob(const Loop& loop);
  void appendWord(int64_t value);

  size_t operands_;
  size_t wordBytes_;
  size_t jobBytes_ = 0;
  unsigned blocks_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace saker::cuda
