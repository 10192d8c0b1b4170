// The interpreter of scalar programs.
#include "elementwise/element_loop.hpp"

#include <algorithm>

#include "parallel.hpp"

namespace saker::cpu {
namespace {

// The blocks of a long program still fit in the first cache together.
constexpr int64_t kBlockSize = 512;
// Keeps the stages' blocks from lying whole pages apart, which would share cache sets.
constexpr int64_t kRoomPadding = 8;

// Whole periods of an operand, such as the channels, or else an even part of one.
int64_t blockSizeFor(int64_t period) {
  if (period <= kBlockSize) return kBlockSize / period * period;
  for (int64_t size = kBlockSize; size >= kBlockSize / 2; size -= 16) {
    if (period % size == 0) return size;
  }
  return kBlockSize;
}

}  // namespace

// One thread's place in the loop.
struct ElementLoop::Block {
  std::span<const void* const> inputs;
  std::vector<const void*> values;  // by stage
  HostTensor memory;                // room for each stage's elements, and a spare
  int64_t first = 0;
  int64_t count = 0;

  void* room(size_t stage) const {
    return static_cast<int64_t*>(memory.data()) + stage * memory.shape()[1];
  }
  void* spare() const { return room(values.size()); }
};

ElementLoop::ElementLoop(const ScalarProgram& program, std::span<const Layout> inputs,
                         const Layout& output)
    : count_(output.count()), output_(output, output.order()) {
  const Ints order = output.order();
  for (const Instruction& instruction : program.code) {
    Stage stage{instruction, computedAs(instruction.type), arityOf(instruction.function)};
    if (instruction.function == Function::Input) {
      stage.type = instruction.type;
      stage.source.emplace(inputs[instruction.args[0]].broadcastTo(output.shape), order);
    } else if (instruction.function == Function::Literal) {
      stage.literal = HostTensor::scalar(stage.type, instruction.a);
      stage.source.emplace(stage.literal.layout().broadcastTo(output.shape), order);
    } else if (instruction.function != Function::Cast) {
      const DType operandType = stages_[instruction.args[stage.arity - 1]].type;
      stage.function = blockFunction(instruction.function, operandType);
    }
    stages_.push_back(std::move(stage));
  }
  findRepeats();
}

void ElementLoop::findRepeats() {
  int64_t shortest = 0;
  for (const Stage& stage : stages_) {
    const int64_t period = stage.source ? stage.source->period() : 1;
    if (period > 1 && (shortest == 0 || period < shortest)) shortest = period;
  }
  blockSize_ = blockSizeFor(std::max<int64_t>(shortest, 1));
  for (Stage& stage : std::span(stages_).first(stages_.size() - 1)) {
    const auto repeats = [&](int earlier) { return stages_[earlier].repeats; };
    stage.repeats = stage.source
                        ? blockSize_ % std::max<int64_t>(stage.source->period(), 1) == 0
                        : std::all_of(stage.instruction.args.begin(),
                                      stage.instruction.args.begin() + stage.arity, repeats);
  }
}

ElementLoop ElementLoop::copy(const Layout& from, const Layout& to) {
  return {ScalarProgram{{Instruction{Function::Input, to.type}}}, {&from, 1}, to};
}

// These two give the address of the stage's elements: `space`, unless they need no work.
const void* ElementLoop::load(const Stage& stage, const Block& block, void* space) const {
  const Walk& source = *stage.source;
  const void* tensor =
      stage.literal ? stage.literal.data() : block.inputs[stage.instruction.args[0]];
  const bool converts = source.type() != stage.type;
  const void* elements = nullptr;
  if (const std::optional<int64_t> offset = source.contiguousAt(block.first, block.count)) {
    elements = static_cast<const std::byte*>(tensor) + *offset;
  } else {
    void* gathered = converts ? block.spare() : space;
    source.read(tensor, block.first, block.count, gathered);
    elements = gathered;
  }
  if (!converts) return elements;
  convertBlock(elements, source.type(), space, stage.type, block.count);
  return space;
}

const void* ElementLoop::compute(const Stage& stage, const Block& block, void* space) const {
  const Instruction& instruction = stage.instruction;
  std::array<const void*, 3> operands{};
  for (int i = 0; i < stage.arity; ++i) operands[i] = block.values[instruction.args[i]];
  if (stage.function != nullptr) {
    stage.function(instruction, operands.data(), space, block.count);
    return space;
  }
  const DType from = stages_[instruction.args[0]].type;
  if (from == instruction.type) return operands[0];
  if (isStorageOnly(instruction.type)) {
    convertBlock(operands[0], from, block.spare(), instruction.type, block.count);
    convertBlock(block.spare(), instruction.type, space, stage.type, block.count);
  } else {
    convertBlock(operands[0], from, space, stage.type, block.count);
  }
  return space;
}

void ElementLoop::runBlock(Block& block, void* output) const {
  const DType resultType = stages_.back().type;
  const std::optional<int64_t> offset =
      resultType == output_.type() ? output_.contiguousAt(block.first, block.count) : std::nullopt;
  void* inOutput = offset ? static_cast<std::byte*>(output) + *offset : nullptr;
  for (size_t i = 0; i < stages_.size(); ++i) {
    const Stage& stage = stages_[i];
    if (stage.repeats && block.values[i] != nullptr) continue;
    void* space = offset && i + 1 == stages_.size() ? inOutput : block.room(i);
    block.values[i] = stage.source ? load(stage, block, space) : compute(stage, block, space);
  }
  const void* result = block.values.back();
  if (result == inOutput) return;
  if (resultType != output_.type()) {
    convertBlock(result, resultType, block.spare(), output_.type(), block.count);
    result = block.spare();
  }
  output_.write(output, block.first, block.count, result);
}

void ElementLoop::run(std::span<const void* const> inputs, void* output) const {
  const int64_t stages = std::ssize(stages_);
  parallelFor(ceilDiv(count_, blockSize_), blockSize_ * stages, [&](int64_t begin, int64_t end) {
    Block block{
        inputs, std::vector<const void*>(stages),
        HostTensor(DType::Int64, {stages + 1, std::min(count_, blockSize_) + kRoomPadding})};
    for (int64_t index = begin; index < end; ++index) {
      block.first = index * blockSize_;
      block.count = std::min(blockSize_, count_ - block.first);
      runBlock(block, output);
    }
  });
}

}  // namespace saker::cpu
