// Converters of the signal ops. A Fourier transform is a product with a matrix that the compiler
// folds.
#include <numbers>

#include "graph/ops/linear.hpp"
#include "onnx/call.hpp"

namespace saker::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// first - second * cos(a) + third * cos(2a), as `a` makes one turn.
Value cosineWindow(const Call& node, double first, double second, double third) {
  const Value size = node.input(0).cast(DType::Float64);
  const Value angle =
      countTo(size).cast(DType::Float64) * kTurn / (node.flag("periodic", true) ? size : size - 1);
  const DType type = node.type("output_datatype", DType::Float32);
  return (first - second * compute(Function::Cos, angle) +
          third * compute(Function::Cos, angle * 2))
      .cast(type)
      .storedAs(type);
}

Results blackman(const Call& node) { return cosineWindow(node, 0.42, 0.5, 0.08); }
Results hamming(const Call& node) { return cosineWindow(node, 25.0 / 46, 21.0 / 46, 0); }
Results hann(const Call& node) { return cosineWindow(node, 0.5, 0.5, 0); }

// `x` is [..., samples, 1 or 2], real or complex; the result is [..., bins, 2], or with `inverse`
// and `oneSided`, where `x` is half of a symmetric spectrum, [..., length, 1].
Value fourier(const Value& x, const Value& length, bool inverse, bool oneSided) {
  const bool fromHalf = inverse && oneSided;
  const Value half = length / 2 + 1;
  const Value samples = x.slice(-2, 0, fromHalf ? half : length);
  const Value from = countTo(samples.size(-2)).reshape({-1, 1, 1, 1});
  const Value to = countTo(oneSided && !inverse ? half : length).reshape({-1, 1});

  // As [from, real or imaginary, to, real or imaginary].
  const Value size = length.cast(DType::Float64);
  const Value angle = (from * to % length).cast(DType::Float64) * (inverse ? kTurn : -kTurn) / size;
  const Value cosine = compute(Function::Cos, angle);
  const Value sine = compute(Function::Sin, angle);
  Value matrix = concat({concat({cosine, sine}, 3), concat({0 - sine, cosine}, 3)}, 1);
  if (fromHalf) {
    // All bins but the first and the middle one stand for their mirror images too.
    matrix = where(equal(from * 2 % length, 0), matrix, matrix * 2).slice(3, 0, 1);
  }
  matrix = matrix.slice(1, 0, x.size(-1)).cast(x.type());

  const Value terms = samples.size(-2) * x.size(-1);
  const Value sums =
      emit(ops::MatMul{}, {samples.reshape({x.shape(0, -2), terms}), matrix.reshape({terms, -1})})
          .reshape({x.shape(0, -2), matrix.shape(2, 4)});
  return inverse ? sums / length.cast(x.type()) : sums;
}

Results dft(const Call& node) {
  const bool inverse = node.flag("inverse");
  const bool oneSided = node.flag("onesided");
  const auto transform = [&](const Value& x) {
    const Value implied = inverse && oneSided ? (x.size(-2) - 1) * 2 : x.size(-2);
    return fourier(x, node.optional(1) ? x.list({node.input(1)}) : implied, inverse, oneSided);
  };
  // With the axes on either side merged, the axis need not be known at import.
  const Value x = node.input(0);
  const Value axis = x.list({node.optional(2) ? Operand(node.input(2))
                                              : node.integer("axis", node.opset() < 20 ? 1 : -2)}) %
                     x.rank();
  const Value before = x.shape().slice(0, 0, axis);
  const Value after = x.shape().slice(0, axis + 1, -1);
  const auto count = [](const Value& sizes) {
    return sizes.reduce(ops::Reduce::Kind::Product, {}, true);
  };
  const Value merged =
      x.reshape({count(before), x.shape().gather(0, axis), count(after), x.size(-1)});
  const Value y = transform(merged.transpose({0, 2, 1, 3})).transpose({0, 2, 1, 3});
  return y.reshape({x.list({before, y.size(1), after, y.size(3)}).reshape({x.rank()})});
}

Results shortTimeFourier(const Call& node) {
  const Value x = node.input(0);
  const Value step = x.list({node.input(1)});
  const Value window = node.optional(2);
  const Value length = node.optional(3) ? x.list({node.input(3)})
                       : window         ? window.size(0)
                                        : x.size(1);
  const Value starts = countTo((x.size(1) - length) / step + 1) * step;
  const Value frames = x.gather(1, starts.unsqueeze({1}) + countTo(length));
  return fourier(window ? frames * window.unsqueeze({1}) : frames, length, false,
                 node.flag("onesided", true));
}

Results causalConv(const Call& node) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Value history = weights.size(2) - 1;
  const Value past =
      node.optional(3) ? node.input(3) : x.scalar(0).expand({x.shape(0, 2), history});
  const Value padded = concat({past, x}, 2);
  const Value windows = padded.gather(2, countTo(x.size(2)).unsqueeze({1}) + countTo(history + 1));
  Value y = (windows * weights).reduce(ops::Reduce::Kind::Sum, {3}, false);
  if (node.optional(2)) y = y + node.input(2).unsqueeze({1});
  if (node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})) {
    y = compute(Function::Silu, y);
  }
  return {y, padded.slice(2, x.size(2), kToEnd)};
}

constexpr std::string_view kQuadratic = "Time and memory grow with the square of the length.";

constexpr OpRow kSignalRows[] = {
    {"BlackmanWindow", 17, blackman}, {"CausalConvWithState", 27, causalConv},
    {"DFT", 17, dft, kQuadratic},     {"HammingWindow", 17, hamming},
    {"HannWindow", 17, hann},         {"STFT", 17, shortTimeFourier, kQuadratic},
};

}  // namespace

OpRows signalOps() { return kSignalRows; }

}  // namespace saker::onnx
