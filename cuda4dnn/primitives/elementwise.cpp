// Elementwise work and copies, as kernels compiled at run time.
#include "primitives/elementwise.hpp"

#include <algorithm>
#include <array>

#include "build_terms.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/movement.hpp"
#include "jit/loop_source.hpp"
#include "jit/runtime_kernel.hpp"
#include "primitives/factories.hpp"

namespace saker::cuda {
namespace {

constexpr size_t kCopiesPerLaunch = 8;

// Loops of one form and their kernel.
struct LoopLaunch {
  LoopArguments arguments;
  std::shared_ptr<const RuntimeKernel> kernel;
  std::shared_ptr<const RuntimeKernel> spare;  // kept loaded for other sizes

  void queue(std::span<const void* const> addresses, uint32_t* notFinite,
             cudaStream_t stream) const {
    std::vector<std::byte> jobs = arguments.with(addresses);
    std::array<void*, 2> both{jobs.data(), &notFinite};
    kernel->launch(stream, arguments.blocks(), kLoopThreads, both);
  }
};

// The best form depends on the sizes. The general one does not, and serves where compiling the best
// would take too long. At other sizes there may be `mostLoops` loops of `mostRank` axes.
LoopLaunch launchOf(Context& context, const ScalarProgram& program, std::vector<Loop> loops,
                    size_t mostLoops, int mostRank) {
  const auto generalSource = [&] {
    return loopSource(program, generalized(loops[0], mostRank).form, mostLoops);
  };
  const size_t capacity = loops.size() == 1 ? 1 : mostLoops;
  const std::string source = loopSource(program, loops[0].form, capacity);
  const Effort effort = BuildTerms::current().effort;
  if (effort == Effort::Reuse && !RuntimeKernel::find(context, source)) {
    if (auto general = RuntimeKernel::find(context, generalSource())) {
      for (Loop& loop : loops) loop = generalized(loop, mostRank);
      return {{loops, mostLoops}, std::move(general)};
    }
    logDebug("an elementwise kernel is compiled for a new shape");
  }
  LoopLaunch launch{{loops, capacity}, RuntimeKernel::get(context, loopPrelude(), source)};
  if (effort != Effort::Reuse) {
    launch.spare = RuntimeKernel::get(context, loopPrelude(), generalSource());
  }
  return launch;
}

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
  return {.run =
              [work = launchOf(context, program, {loop}, 1, output.layout.rank())](
                  const Launch& launch, cudaStream_t stream) {
                std::vector<const void*> addresses{launch.outputs[0]};
                addresses.insert(addresses.end(), launch.inputs.begin(), launch.inputs.end());
                work.queue(addresses, launch.notFinite, stream);
              },
          .overflowHandling = OverflowHandling::Reports};
}

Kernel copyKernel(Context& context, const std::vector<Placement>& inputs,
                  const std::vector<Placement>& outputs) {
  std::vector<std::pair<LoopLaunch, std::vector<size_t>>> launches;
  bool readsFloats = true;  // and not mere bits
  for (CopyGroup& group : groupCopies(inputs, outputs)) {
    readsFloats &= isFloat(group.loops[0].layouts[1].type);
    const ScalarProgram pass{{{Function::Input, computedAs(group.loops[0].layouts[1].type)}}};
    const int rank = outputs[group.pairs[0]].layout.rank();
    launches.emplace_back(launchOf(context, pass, group.loops, kCopiesPerLaunch, rank),
                          std::move(group.pairs));
  }
  return {.run =
              [launches = std::move(launches)](const Launch& launch, cudaStream_t stream) {
                for (const auto& [work, pairs] : launches) {
                  std::vector<const void*> addresses;
                  for (const size_t pair : pairs) {
                    addresses.insert(addresses.end(), {launch.outputs[pair], launch.inputs[pair]});
                  }
                  work.queue(addresses, launch.notFinite, stream);
                }
              },
          .overflowHandling = readsFloats ? OverflowHandling::Reports : OverflowHandling::AsItsOp};
}

namespace {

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

}  // namespace

void addElementwiseFactories(FactoryTable& table) {
  table.add<ops::Elementwise>(elementwiseCandidates);
  table.add<ops::Copy>(copyCandidates);
}

}  // namespace saker::cuda
