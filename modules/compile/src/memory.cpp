// Lifetimes, and the arena offsets that follow from them.
#include <algorithm>
#include <map>
#include <set>

#include "compile/packing.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/views.hpp"
#include "lanes.hpp"
#include "placed_graph.hpp"

namespace saker {
namespace {

// Hands out the smallest gap that fits, and grows at the end when none does.
class Arena {
 public:
  // For a buffer that is not written before `start`.
  size_t take(size_t bytes, const Milestone& start) {
    const auto isFree = [&](size_t offset) { return start.includes(gaps_.at(offset).freed); };
    const auto fit = std::find_if(bySize_.lower_bound({bytes, 0}), bySize_.end(),
                                  [&](const auto& each) { return isFree(each.second); });
    size_t offset = size_;
    if (fit != bySize_.end()) {
      offset = fit->second;
    } else if (const auto last = gaps_.rbegin(); last != gaps_.rend() && isFree(last->first) &&
                                                 last->first + last->second.bytes == size_) {
      offset = last->first;
    }
    if (offset < size_) {
      const Gap gap = removeGap(offset);
      if (gap.bytes > bytes) addGap(offset + bytes, {gap.bytes - bytes, gap.freed});
    }
    require(offset <= SIZE_MAX / 2 - bytes, "the model needs more memory than there can be");
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void give(size_t offset, size_t bytes, const Milestone& freed) {
    Gap gap{bytes, freed};
    const auto absorb = [&](size_t neighbour) {
      const Gap other = removeGap(neighbour);
      gap.bytes += other.bytes;
      gap.freed.include(other.freed);
    };
    if (gaps_.contains(offset + bytes)) absorb(offset + bytes);
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      --before;
      if (before->first + before->second.bytes == offset) {
        offset = before->first;
        absorb(offset);
      }
    }
    addGap(offset, gap);
  }

  size_t size() const { return size_; }

 private:
  struct Gap {
    size_t bytes;
    Milestone freed;
  };

  void addGap(size_t offset, const Gap& gap) {
    gaps_[offset] = gap;
    bySize_.emplace(gap.bytes, offset);
  }

  Gap removeGap(size_t offset) {
    const Gap gap = gaps_.extract(offset).mapped();
    bySize_.erase({gap.bytes, offset});
    return gap;
  }

  std::map<size_t, Gap> gaps_;                  // by offset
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

// An operand of the epilogue that writes the first output. Float layers with a window are left out,
// as they would lose cuDNN's fused engines, and their maps are seldom the widest.
std::optional<size_t> residualOf(const Step& step) {
  const size_t operand = ops::epilogueOperand(1);
  const auto ifPresent = [&](size_t input) {
    return step.has(input) ? std::optional(input) : std::nullopt;
  };
  if (!isCapturable(step)) return std::nullopt;
  if (step.op.is<ops::QuantizedConv>()) return ifPresent(ops::kResidual);
  if (step.op.is<ops::MatMul>()) return ifPresent(operand);
  if (step.op.is<ops::Conv>()) {
    const Shape& weights = step.inputs[ops::kWeights].layout.shape;
    const bool isPointwise = elementCount(weights) == weights[0] * weights[1];
    return isPointwise ? ifPresent(operand) : std::nullopt;
  }
  const auto* region = step.op.as<ops::Fused>();
  if (region == nullptr || region->pattern != ops::Fused::Pattern::Mlp || !region->showsMiddle)
    return std::nullopt;
  const Ints& read = region->body.front().inputs;
  const bool adds = read.size() > operand && read[operand] != read[ops::kData];
  return adds ? ifPresent(read[operand]) : std::nullopt;
}

bool canOverwrite(const Plan& plan, size_t index, const Operand& residual,
                  const std::vector<Lifetime>& lives) {
  const Step& step = plan.steps[index];
  if (residual.buffer == kNoBuffer) return false;
  const Operand& output = step.outputs[0];
  const Buffer& old = plan.buffers[residual.buffer];
  const Buffer& fresh = plan.buffers[output.buffer];
  return old.kind == Buffer::Kind::Arena && fresh.kind == Buffer::Kind::Arena &&
         old.bytes == fresh.bytes && residual.layout == output.layout &&
         residual.offset == output.offset &&
         std::ranges::count(step.inputs, residual.buffer, &Operand::buffer) == 1 &&
         lives[residual.buffer].last == index && lives[output.buffer].first == index;
}

// The GPU's convolutions read each element of the residual before they write its result. In
// one buffer, the two take half the room in the cache.
void overwriteDeadResiduals(Plan& plan) {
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
    const std::optional<size_t> residual = residualOf(step);
    if (residual && canOverwrite(plan, index, step.inputs[*residual], lives)) {
      const BufferId old = step.inputs[*residual].buffer;
      moved[step.outputs[0].buffer] = old;
      lives[old].last = lives[step.outputs[0].buffer].last;
    }
    follow(step.outputs);
  }
  follow(plan.outputs);
}

// With lanes, the order of the steps is not the order in time.
struct Tenancy {
  std::optional<Milestone> begin;  // what is done before any of its writers starts
  Milestone end;
};

std::vector<Tenancy> tenanciesOf(const Plan& plan) {
  const std::vector<Milestone> starts = startsOfSteps(plan);
  std::vector<Tenancy> tenancies(plan.buffers.size());
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    for (const BufferId id : step.frees) tenancies[id].end.include(plan, index);
    for (const Operand& input : step.inputs) {
      if (input.buffer != kNoBuffer) tenancies[input.buffer].end.include(plan, index);
    }
    for (const Operand& output : step.outputs) {
      auto& [begin, end] = tenancies[output.buffer];
      end.include(plan, index);
      if (!begin) begin = starts[index];
      for (size_t lane = 0; lane < kMostLanes; ++lane)
        begin->steps[lane] = std::min(begin->steps[lane], starts[index].steps[lane]);
    }
  }
  return tenancies;
}

size_t paddedBytes(const Buffer& buffer) {
  return roundUp(std::max<int64_t>(static_cast<int64_t>(buffer.bytes), 1), kBufferAlignment);
}

// Gaps that are handed out in the order of the steps can leave twice the room that is needed.
void repack(Plan& plan, const std::vector<Lifetime>& lives, const std::vector<Tenancy>& tenancies) {
  constexpr size_t kMostBuffers = 2000;
  std::vector<BufferId> ids;
  std::vector<size_t> sizes;
  for (BufferId id = 0; id < std::ssize(lives); ++id) {
    const Buffer& buffer = plan.buffers[id];
    if (buffer.kind != Buffer::Kind::Arena || buffer.device != Device::Cuda ||
        lives[id].first >= plan.steps.size()) {
      continue;
    }
    ids.push_back(id);
    sizes.push_back(paddedBytes(buffer));
  }
  if (ids.size() > kMostBuffers) return;
  const auto precedes = [&](BufferId one, BufferId other) {
    return lives[one].last < lives[other].first &&
           tenancies[other].begin.value().includes(tenancies[one].end);
  };
  const Packing packing = packLargestFirst(sizes, [&](size_t a, size_t b) {
    return precedes(ids[a], ids[b]) || precedes(ids[b], ids[a]);
  });
  if (packing.bytes >= plan.gpuArenaBytes) return;
  for (size_t i = 0; i < ids.size(); ++i) plan.buffers[ids[i]].place = packing.offsets[i];
  plan.gpuArenaBytes = packing.bytes;
}

}  // namespace

void planMemory(Plan& plan) {
  overwriteDeadResiduals(plan);
  chooseLanes(plan);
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
  const std::vector<Tenancy> tenancies = tenanciesOf(plan);
  Arena host;
  Arena gpu;
  const auto arenaOf = [&](const Buffer& buffer) -> Arena& {
    return buffer.device == Device::Cuda ? gpu : host;
  };
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    for (const BufferId id : born[index]) {
      Buffer& buffer = plan.buffers[id];
      buffer.place = arenaOf(buffer).take(paddedBytes(buffer), tenancies[id].begin.value());
    }
    for (const BufferId id : plan.steps[index].frees) {
      const Buffer& buffer = plan.buffers[id];
      if (buffer.kind == Buffer::Kind::Arena)
        arenaOf(buffer).give(buffer.place, paddedBytes(buffer), tenancies[id].end);
    }
  }
  plan.hostArenaBytes = host.size();
  plan.gpuArenaBytes = gpu.size();
  repack(plan, lives, tenancies);
}

}  // namespace saker
