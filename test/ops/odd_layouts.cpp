// Runs one op on the CPU backend with its operands in seeded, awkward layouts.
#include "odd_layouts.hpp"

#include <algorithm>
#include <cstring>
#include <random>

#include "cpu/cpu.hpp"
#include "support/harness.hpp"
#include "support/unshared_weights.hpp"

namespace saker::test {
namespace {

// A view into poisoned memory.
struct OddOperand {
  Operand operand;
  HostTensor memory;

  OddOperand(const HostTensor& like, bool mayReverse, std::mt19937& random) {
    if (!like) return;
    Ints order = identityPermutation(like.rank());
    if (random() % 3 != 0) std::ranges::shuffle(order, random);
    Shape padded = like.shape();
    if (!padded.empty()) padded[random() % padded.size()] += static_cast<int64_t>(random() % 3);
    memory = poisoned(like.type(), padded);
    operand = {.present = true, .buffer = 0, .layout = Layout::packed(like.type(), padded, order)};
    operand.layout.shape = like.shape();
    if (!mayReverse || padded.empty() || like.count() == 0 || random() % 4 != 0) return;
    const size_t axis = random() % padded.size();
    operand.offset = (like.shape()[axis] - 1) * operand.layout.strides[axis];
    operand.layout.strides[axis] *= -1;
  }

  void* address() const {
    return static_cast<std::byte*>(memory.data()) + operand.offset * sizeOf(memory.type());
  }
  void fillFrom(const HostTensor& values) const {
    copyElements(values.data(), values.layout(), address(), operand.layout);
  }
};

void collect(const OddOperand& written, const HostTensor& output) {
  copyElements(written.address(), written.operand.layout, output.data(), output.layout());
  written.fillFrom(poisoned(output.type(), output.shape()));
  const std::span bytes(static_cast<const uint8_t*>(written.memory.data()), written.memory.bytes());
  require(std::ranges::count(bytes, kPoison) == std::ssize(bytes),
          "a step wrote outside its output");
}

}  // namespace

void evaluateInOddLayouts(const Op& op, std::span<const HostTensor> inputs,
                          std::span<const HostTensor> outputs) {
  if (std::ranges::any_of(outputs, [](const HostTensor& output) { return output.count() == 0; })) {
    return cpu::evaluate(op, inputs, outputs);
  }
  std::mt19937 random(static_cast<uint32_t>(op.key().size() + outputs[0].bytes()));
  Step step{op};
  std::vector<OddOperand> operands;
  std::vector<const void*> sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    OddOperand& input = operands.emplace_back(inputs[i], true, random);
    if (inputs[i]) input.fillFrom(inputs[i]);
    if (op.signature().isParameter(i) || random() % 3 == 0) input.operand.constant = inputs[i];
    step.inputs.push_back(input.operand);
    sources.push_back(input.address());
  }
  std::vector<void*> destinations;
  for (const HostTensor& output : outputs) {
    step.outputs.push_back(operands.emplace_back(output, false, random).operand);
    destinations.push_back(operands.back().address());
  }

  const std::shared_ptr<Backend> backend = cpu::createBackend();
  UnsharedWeights weights;
  const std::array<const Step*, 1> steps{&step};
  const auto primitive = backend->prepare(steps, weights, [&](size_t) { return op.key(); }, {})[0];
  const Memory workspace = backend->allocate(primitive->workspaceBytes());
  std::memset(workspace.get(), kPoison, primitive->workspaceBytes());
  primitive->run({sources, destinations, workspace.get(), backend->newStream().get()});
  for (size_t i = 0; i < outputs.size(); ++i) collect(operands[inputs.size() + i], outputs[i]);
}

}  // namespace saker::test
