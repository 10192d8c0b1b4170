// A graph holds addresses. To change those of the inputs and outputs costs a microsecond, where
// capturing again costs hundreds.
#include "replays.hpp"

#include <algorithm>

#include "graph/ops/custom.hpp"

namespace saker {
namespace {

constexpr int kMostRepeatsToCapture = 1024;

bool areComplete(const CapturedGraphs& graphs, const Executable& executable) {
  for (size_t i = 0; i < executable.segments.size(); ++i) {
    if (isWorthAGraph(executable.segments[i]) && (i >= graphs.size() || !graphs[i])) return false;
  }
  return true;
}

}  // namespace

CapturedGraphs* Replays::choose(const std::shared_ptr<const Executable>& executable,
                                const Addresses& addresses,
                                const std::function<void()>& onNewAddresses) {
  const auto found = histories_.find(executable.get());
  // Nothing is captured for a first run, as many sizes never come again.
  if (found == histories_.end() || found->second.executable.expired() ||
      found->second.last.arenas != addresses.arenas ||
      found->second.last.workspaces != addresses.workspaces) {
    onNewAddresses();
    std::erase_if(histories_, [](const auto& each) { return each.second.executable.expired(); });
    histories_[executable.get()] = {executable, addresses};
    return nullptr;
  }
  History& history = found->second;
  const bool haveChanged = history.last != addresses;
  if (haveChanged) {
    onNewAddresses();
    history.last = addresses;
  }
  history.repeats = haveChanged ? 0 : history.repeats + 1;
  if (history.graphs && haveChanged && !history.canMove) {
    history.canMove = findPorts(*executable, history);
  }
  if (history.canMove.value_or(false)) {
    if (haveChanged) move(history);
    return history.graphs.get();
  }
  if (history.graphs && history.captured == addresses) {
    history.repeats = 0;
    return history.graphs.get();
  }
  if (history.graphs) {
    // A caller who changes tensors every few calls must not pay for a capture each time.
    if (history.repeats < history.repeatsToCapture) return nullptr;
    history.repeatsToCapture = std::min(4 * history.repeatsToCapture, kMostRepeatsToCapture);
  }
  history.graphs = executable->newCapturedGraphs();
  history.captured = addresses;
  return history.graphs.get();
}

bool Replays::findPorts(const Executable& executable, const History& history) {
  // A custom layer's code must not see addresses that are made up.
  const auto isCustom = [](const Step& step) { return step.op.is<ops::Custom>(); };
  if (std::ranges::any_of(executable.plan->steps, isCustom)) return false;
  if (!areComplete(*history.graphs, executable)) return false;
  Addresses shifted = history.captured;
  size_t ports = 0;
  for (std::vector<void*>* list : {&shifted.inputs, &shifted.outputs}) {
    for (void*& address : *list) {
      const int64_t shift = trialShiftOf(ports++);
      if (address != nullptr) address = static_cast<std::byte*>(address) + shift;
    }
  }
  for (size_t i = 0; i < history.graphs->size(); ++i) {
    const auto queue = [&](bool isShifted) {
      Frame frame(executable, isShifted ? shifted : history.captured, resources_);
      executeSegment(frame, executable.segments[i]);
    };
    CapturedGraph* graph = (*history.graphs)[i].get();
    if (graph != nullptr && !resources_.mainStream().findPorts(*graph, ports, queue)) return false;
  }
  return true;
}

void Replays::move(History& history) {
  shifts_.clear();
  for (const auto list : {&Addresses::inputs, &Addresses::outputs}) {
    for (size_t i = 0; i < (history.last.*list).size(); ++i) {
      shifts_.push_back(reinterpret_cast<intptr_t>((history.last.*list)[i]) -
                        reinterpret_cast<intptr_t>((history.captured.*list)[i]));
    }
  }
  try {
    for (const std::unique_ptr<CapturedGraph>& graph : *history.graphs) {
      if (graph) resources_.mainStream().movePorts(*graph, shifts_);
    }
  } catch (...) {
    history = {};  // some may have moved
    throw;
  }
}

}  // namespace saker
