// Lifetimes, and the arena offsets that follow from them.
#include <algorithm>
#include <map>
#include <set>

#include "graph/ops/movement.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/views.hpp"
#include "placed_graph.hpp"

namespace saker {
namespace {

// Hands out the smallest gap that fits, and grows at the end when none does.
class Arena {
 public:
  size_t take(size_t bytes) {
    size_t offset = size_;
    size_t room = 0;
    if (const auto fit = bySize_.lower_bound({bytes, 0}); fit != bySize_.end()) {
      std::tie(room, offset) = *fit;
    } else if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
      std::tie(offset, room) = *gaps_.rbegin();
    }
    if (room > 0) removeGap(offset);
    if (room > bytes) addGap(offset + bytes, room - bytes);
    require(offset <= SIZE_MAX / 2 - bytes, "the model needs more memory than there can be");
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void give(size_t offset, size_t bytes) {
    if (gaps_.contains(offset + bytes)) bytes += removeGap(offset + bytes);
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        bytes += removeGap(offset);
      }
    }
    addGap(offset, bytes);
  }

  size_t size() const { return size_; }

 private:
  void addGap(size_t offset, size_t bytes) {
    gaps_[offset] = bytes;
    bySize_.emplace(bytes, offset);
  }

  size_t removeGap(size_t offset) {
    const size_t bytes = gaps_.extract(offset).mapped();
    bySize_.erase({bytes, offset});
    return bytes;
  }

  std::map<size_t, size_t> gaps_;               // offset -> bytes
  std::set<std::pair<size_t, size_t>> bySize_;  // bytes, offset
  size_t size_ = 0;
};

struct Lifetime {
  size_t first = SIZE_MAX;
  size_t last = 0;  // the number of steps for a buffer that outlives them all
};

std::vector<Lifetime> lifetimesOf(const Plan& plan) {
  const size_t end = plan.steps.size();
  std::vector<Lifetime> lives(plan.buffers.size());
  const auto keepUntil = [&](const Operand& operand, size_t step) {
    if (operand.buffer == kNoBuffer) return;
    lives[operand.buffer].last = std::max(lives[operand.buffer].last, step);
  };
  for (const Operand& output : plan.outputs) keepUntil(output, end);
  size_t hostTurn = end;  // the next step that is not simply queued on the GPU
  for (size_t index = end; index-- > 0;) {
    const Step& step = plan.steps[index];
    size_t inputsUntil = index;
    for (const Operand& output : step.outputs) {
      keepUntil(output, index);
      lives[output.buffer].first = index;
      // A view that is made during the run points into its input.
      if (isViewOp(step.op)) inputsUntil = std::max(inputsUntil, lives[output.buffer].last);
    }
    if (step.op.is<ops::Transfer>()) {
      // A download runs beside the steps after it. Nothing says when an upload has been read.
      const bool downloads = plan.buffers[step.outputs[0].buffer].device == Device::Cpu;
      inputsUntil = downloads ? hostTurn : end;
    }
    for (const Operand& input : step.inputs) keepUntil(input, inputsUntil);
    if (!isCapturable(step)) hostTurn = index;
  }
  return lives;
}

bool canOverwriteResidual(const Plan& plan, size_t index, const std::vector<Lifetime>& lives) {
  const Step& step = plan.steps[index];
  if (!step.op.is<ops::QuantizedConv>() || !isCapturable(step) || !step.has(ops::kResidual))
    return false;
  const Operand& residual = step.inputs[ops::kResidual];
  const Operand& output = step.outputs[0];
  const Buffer& old = plan.buffers[residual.buffer];
  const Buffer& fresh = plan.buffers[output.buffer];
  return old.kind == Buffer::Kind::Arena && fresh.kind == Buffer::Kind::Arena &&
         old.bytes == fresh.bytes && residual.layout == output.layout &&
         residual.offset == output.offset && residual.buffer != step.inputs[ops::kData].buffer &&
         lives[residual.buffer].last == index && lives[output.buffer].first == index;
}

// The GPU's 8-bit convolutions read each element of the residual before they write its result. In
// one buffer, the two take half the room in the cache.
void overwriteDeadResiduals(Plan& plan) {
  const auto isQuantized = [](const Step& step) { return step.op.is<ops::QuantizedConv>(); };
  if (std::ranges::none_of(plan.steps, isQuantized)) return;
  std::vector<Lifetime> lives = lifetimesOf(plan);
  std::map<BufferId, BufferId> moved;
  const auto follow = [&](std::vector<Operand>& operands) {
    for (Operand& operand : operands) {
      if (const auto found = moved.find(operand.buffer); found != moved.end())
        operand.buffer = found->second;
    }
  };
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    Step& step = plan.steps[index];
    follow(step.inputs);
    if (canOverwriteResidual(plan, index, lives)) {
      const BufferId old = step.inputs[ops::kResidual].buffer;
      moved[step.outputs[0].buffer] = old;
      lives[old].last = lives[step.outputs[0].buffer].last;
    }
    follow(step.outputs);
  }
  follow(plan.outputs);
}

size_t paddedBytes(const Buffer& buffer) {
  return roundUp(std::max<int64_t>(static_cast<int64_t>(buffer.bytes), 1), kBufferAlignment);
}

}  // namespace

void planMemory(Plan& plan) {
  overwriteDeadResiduals(plan);
  const std::vector<Lifetime> lives = lifetimesOf(plan);
  std::vector<std::vector<BufferId>> born(plan.steps.size());
  for (BufferId id = 0; id < std::ssize(lives); ++id) {
    const Buffer::Kind kind = plan.buffers[id].kind;
    const auto [first, last] = lives[id];
    if (first >= plan.steps.size()) continue;
    if (kind == Buffer::Kind::Arena) born[first].push_back(id);
    if ((kind == Buffer::Kind::Arena || kind == Buffer::Kind::Dynamic) &&
        last < plan.steps.size()) {
      plan.steps[last].frees.push_back(id);
    }
  }
  Arena host;
  Arena gpu;
  const auto arenaOf = [&](const Buffer& buffer) -> Arena& {
    return buffer.device == Device::Cuda ? gpu : host;
  };
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    for (const BufferId id : born[index]) {
      Buffer& buffer = plan.buffers[id];
      buffer.place = arenaOf(buffer).take(paddedBytes(buffer));
    }
    for (const BufferId id : plan.steps[index].frees) {
      const Buffer& buffer = plan.buffers[id];
      if (buffer.kind == Buffer::Kind::Arena)
        arenaOf(buffer).give(buffer.place, paddedBytes(buffer));
    }
  }
  plan.hostArenaBytes = host.size();
  plan.gpuArenaBytes = gpu.size();
}

}  // namespace saker
