// Checks a step's kernels against each other, and for stray writes and races.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/float8.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/quantized.hpp"
#include "tuner/test_bed.hpp"

namespace saker::cuda {
namespace {

using Image = std::vector<std::byte>;  // of the bed's memory
using Outputs = std::vector<HostTensor>;

// Every byte but the inputs' elements is 0xff, a NaN in each float type. So an element that is not
// written shows in the output, as does reading a gap, a guard or the workspace's old contents.
Image startingImage(const TestBed& bed) {
  Image image(bed.map().bytes, std::byte{0xff});
  for (size_t i = 0; i < bed.step().inputs.size(); ++i) {
    const std::optional<size_t> first = bed.map().inputs[i].first;
    if (!first) continue;
    const Operand& input = bed.step().inputs[i];
    const Layout& layout = input.layout;
    // One kernel may read a constant from its operand, and another keep a copy of its own.
    const HostTensor values = input.constant ? input.constant.converted(layout.type)
                                             : sampleValues(layout.type, layout.shape, i + 1);
    copyElements(values.data(), values.layout(), &image[*first], layout);
  }
  return image;
}

// Gives the outputs, after checking that nothing else changed.
Outputs runOnce(TestBed& bed, const Kernel& kernel, const Image& start) {
  Image image(start.size());
  bed.stream().copy(bed.memory(), start.data(), start.size());
  bed.queue(kernel);
  bed.stream().copy(image.data(), bed.memory(), image.size());
  bed.stream().wait();

  Outputs outputs;
  for (size_t i = 0; i < bed.step().outputs.size(); ++i) {
    const std::optional<size_t> first = bed.map().outputs[i].first;
    if (!first) continue;
    const Layout& layout = bed.step().outputs[i].layout;
    const HostTensor& output = outputs.emplace_back(layout.type, layout.shape);
    copyElements(&image[*first], layout, output.data(), output.layout());
    copyElements(&start[*first], layout, &image[*first], layout);
  }
  std::memset(&image[bed.map().workspace.begin], 0xff, kernel.workspaceBytes);
  if (std::memcmp(image.data(), start.data(), start.size()) != 0) {
    const size_t stray = std::ranges::mismatch(image, start).in1 - image.begin();
    fail("it writes outside its outputs, to ", bed.map().describe(stray));
  }
  return outputs;
}

Outputs runTwice(TestBed& bed, const Kernel& kernel, const Image& start) {
  Outputs outputs = runOnce(bed, kernel, start);
  const Outputs again = runOnce(bed, kernel, start);
  for (size_t i = 0; i < outputs.size(); ++i) {
    require(std::memcmp(outputs[i].data(), again[i].data(), outputs[i].bytes()) == 0,
            "two runs give different bits in output ", i);
  }
  return outputs;
}

// Empty if they agree to within `tolerance` times the largest value, or a step if they are 8-bit.
std::string difference(const HostTensor& found, const HostTensor& expected, double tolerance) {
  const std::vector<double> left = found.toDoubles();
  const std::vector<double> right = expected.toDoubles();
  double largest = 0;
  for (const double value : right) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const double steps = isEightBit(found.type()) ? 1 : 0;
  const double allowed = isFloat(found.type()) ? tolerance * largest : steps;
  std::vector<size_t> wrong;
  for (size_t i = 0; i < left.size(); ++i) {
    const bool same = left[i] == right[i] || (std::isnan(left[i]) && std::isnan(right[i]));
    if (!same && !(std::abs(left[i] - right[i]) <= allowed)) wrong.push_back(i);
  }
  if (wrong.empty()) return {};
  return text(wrong.size(), " elements of ", found.shape(), " differ; element ", wrong[0], " is ",
              left[wrong[0]], " for ", right[wrong[0]]);
}

bool writesFloat8(const Step& step) {
  const auto* conv = step.op.as<ops::QuantizedConv>();
  const auto* quantize = ops::lastOpOf(step.op).as<ops::Quantize>();
  return conv != nullptr ? conv->inFloat8 && conv->result
                         : quantize != nullptr && quantize->to.isFloat8;
}

HostTensor decodedFloat8(const HostTensor& bits) {
  HostTensor values(DType::Float32, bits.shape());
  std::ranges::transform(bits.values<const uint8_t>(), values.values<float>().begin(), fromFloat8);
  return values;
}

std::string difference(const Outputs& found, const Outputs& expected, const Step& step) {
  constexpr double kFloat8Step = 0.125;
  if (writesFloat8(step))
    return difference(decodedFloat8(found[0]), decodedFloat8(expected[0]), kFloat8Step);
  const Precision precision =
      shownPrecisionOf(step) == Precision::Fp8 ? Precision::Fp8 : step.precision;
  double tolerance = precision == Precision::Fp32 ? 2e-4 : 1e-2;
  if (precision == Precision::Bf16) tolerance = 3e-2;
  for (size_t i = 0; i < found.size(); ++i) {
    std::string message = difference(found[i], expected[i], tolerance);
    if (!message.empty()) return message;
  }
  return {};
}

// Kernels that agree with each other.
struct Party {
  Outputs outputs;
  std::string names;
  int members = 0;
};

// Blames all but the largest party.
std::string describeDissent(std::vector<Party> parties, const Step& step) {
  std::ranges::stable_sort(parties, std::greater(), &Party::members);
  std::string message;
  for (size_t i = 1; i < parties.size(); ++i) {
    message += text("\n  ", parties[i].names, " against ", parties[0].names, ": ",
                    difference(parties[i].outputs, parties[0].outputs, step));
  }
  return message;
}

}  // namespace

void verifyKernels(TestBed& bed, const std::vector<NamedKernel>& kernels) {
  const Image start = startingImage(bed);
  std::vector<Party> parties;
  std::string faults;
  for (const NamedKernel& named : kernels) {
    try {
      Outputs outputs = runTwice(bed, named.kernel, start);
      auto party = std::ranges::find_if(parties, [&](const Party& each) {
        return difference(outputs, each.outputs, bed.step()).empty();
      });
      if (party == parties.end()) party = parties.insert(party, {std::move(outputs)});
      party->names += text(party->members++ == 0 ? "" : ", ", named.name);
    } catch (const std::exception& error) {
      faults += text("\n  ", named.name, ": ", error.what());
    }
  }
  faults += describeDissent(std::move(parties), bed.step());
  require(faults.empty(), "candidates failed their verification:", faults);
}

}  // namespace saker::cuda
