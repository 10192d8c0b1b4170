// The interpreter of scalar programs: threaded, over operands of any layout and stored type.
#pragma once

#include "elementwise/block_functions.hpp"
#include "elementwise/walk.hpp"

namespace saker::cpu {

// Runs each instruction on a block of elements that stays in the cache, then the next one.
class ElementLoop {
 public:
  // The inputs broadcast to the output. Those that the program does not read are ignored.
  ElementLoop(const ScalarProgram& program, std::span<const Layout> inputs, const Layout& output);
  // Converts as castValue does.
  static ElementLoop copy(const Layout& from, const Layout& to);

  // The output may be an input of the same layout.
  void run(std::span<const void* const> inputs, void* output) const;
  void run(const void* input, void* output) const { run({&input, 1}, output); }

 private:
  struct Stage {
    Instruction instruction;
    DType type = DType::Float32;  // of its block
    int arity = 0;
    BlockFunction function = nullptr;
    std::optional<Walk> source;  // of an input or a literal
    HostTensor literal;
    bool repeats = false;  // every block has the same elements, so a thread makes them once
  };
  struct Block;

  void findRepeats();
  const void* load(const Stage& stage, const Block& block, void* space) const;
  const void* compute(const Stage& stage, const Block& block, void* space) const;
  void runBlock(Block& block, void* output) const;

  int64_t count_;
  int64_t blockSize_ = 0;
  Walk output_;
  std::vector<Stage> stages_;
};

}  // namespace saker::cpu
