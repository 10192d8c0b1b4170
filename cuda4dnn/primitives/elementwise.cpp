// Elementwise work and copies, as kernels compiled at run time.
#include "primitives/elementwise.hpp"

#include <algorithm>

#include "jit/loop_source.hpp"
#include "jit/runtime_kernel.hpp"
#include "primitives/factories.hpp"

namespace saker::cuda {
namespace {

constexpr size_t kCopiesPerLaunch = 8;

class LoopLaunch {
 public:
  LoopLaunch(Context& context, const ScalarProgram& program, std::span<const Loop> loops)
      : arguments_(loops, capacityFor(loops)),
        kernel_(RuntimeKernel::get(context, loopPrelude(),
                                   loopSource(program, loops[0].form, capacityFor(loops)))) {}

  void queue(std::span<const void* const> addresses, cudaStream_t stream) const {
    kernel_->launch(stream, arguments_.blocks(), kLoopThreads, arguments_.with(addresses).data());
  }

 private:
  static size_t capacityFor(std::span<const Loop> loops) {
    return loops.size() == 1 ? 1 : kCopiesPerLaunch;
  }

  LoopArguments arguments_;
  std::shared_ptr<const RuntimeKernel> kernel_;
};

// Where nothing is converted, one kernel serves all types of a size.
Loop planCopy(Placement source, Placement destination, int64_t launchElements) {
  if (source.layout.type == destination.layout.type) {
    for (const DType bits : {DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64}) {
      if (sizeOf(bits) == sizeOf(source.layout.type)) source.layout.type = bits;
    }
    destination.layout.type = source.layout.type;
  }
  source.layout = source.layout.broadcastTo(destination.layout.shape);
  return planLoop({std::move(destination), std::move(source)}, launchElements);
}

struct CopyGroup {
  std::vector<Loop> loops;
  std::vector<size_t> pairs;
};

std::vector<CopyGroup> groupCopies(const std::vector<Placement>& inputs,
                                   const std::vector<Placement>& outputs) {
  int64_t elements = 0;
  for (const Placement& output : outputs) elements += output.layout.count();
  std::vector<CopyGroup> groups;
  for (size_t pair = 0; pair < outputs.size(); ++pair) {
    if (outputs[pair].layout.count() == 0) continue;
    Loop loop = planCopy(inputs[pair], outputs[pair], elements);
    auto group = std::ranges::find_if(groups, [&](const CopyGroup& each) {
      return each.loops.size() < kCopiesPerLaunch && each.loops[0].form == loop.form;
    });
    if (group == groups.end()) group = groups.emplace(group);
    group->loops.push_back(std::move(loop));
    group->pairs.push_back(pair);
  }
  return groups;
}

std::vector<Placement> placementsOf(const std::vector<Operand>& operands) {
  std::vector<Placement> placements(operands.size());
  std::ranges::transform(operands, placements.begin(), Placement::of);
  return placements;
}

}  // namespace

Kernel elementwiseKernel(Context& context, const ScalarProgram& program,
                         const std::vector<Placement>& inputs, const Placement& output) {
  std::vector<Placement> operands{output};
  for (const Placement& input : inputs) {
    operands.push_back({input.layout.broadcastTo(output.layout.shape), input.alignment});
  }
  const Loop loop = planLoop(operands, output.layout.count());
  return {
      [work = LoopLaunch(context, program, {&loop, 1})](const Launch& launch, cudaStream_t stream) {
        std::vector<const void*> addresses{launch.outputs[0]};
        addresses.insert(addresses.end(), launch.inputs.begin(), launch.inputs.end());
        work.queue(addresses, stream);
      }};
}

Kernel copyKernel(Context& context, const std::vector<Placement>& inputs,
                  const std::vector<Placement>& outputs) {
  std::vector<std::pair<LoopLaunch, std::vector<size_t>>> launches;
  for (CopyGroup& group : groupCopies(inputs, outputs)) {
    const ScalarProgram pass{{{Function::Input, computedAs(group.loops[0].layouts[1].type)}}};
    launches.emplace_back(LoopLaunch(context, pass, group.loops), std::move(group.pairs));
  }
  return {[launches = std::move(launches)](const Launch& launch, cudaStream_t stream) {
    for (const auto& [work, pairs] : launches) {
      std::vector<const void*> addresses;
      for (const size_t pair : pairs) {
        addresses.insert(addresses.end(), {launch.outputs[pair], launch.inputs[pair]});
      }
      work.queue(addresses, stream);
    }
  }};
}

Candidates elementwiseCandidates(const Preparation& preparation) {
  const auto build = [&step = preparation.step, &context = preparation.context] {
    return elementwiseKernel(context, step.op.get<ops::Elementwise>().program,
                             placementsOf(step.inputs), Placement::of(step.outputs[0]));
  };
  return {{"elementwise", build}};
}

Candidates copyCandidates(const Preparation& preparation) {
  const auto build = [&step = preparation.step, &context = preparation.context] {
    return copyKernel(context, placementsOf(step.inputs), placementsOf(step.outputs));
  };
  return {{"copy", build}};
}

}  // namespace saker::cuda
