// Folds the steps of 8-bit tensors into as few instructions of the unrolled epilogue as it can.
//
// That work bounds the layers with few input channels. A result usually takes a conversion, a
// multiply-add, and half an instruction that rounds, saturates and packs; saturation does a ReLU's
// work. An 8-bit residual takes two more: its byte is put into the bits of a float, and the
// constant that this adds is taken off the bias.
#include <cmath>

#include "convolution/hopper/gemm.hpp"

namespace saker::kernels::convolution {
namespace {

// Makes the activation a clamp in steps of the output, or none where the store saturates there.
void clampInSteps(Results& results) {
  const bool saturates =
      results.output.type == ElementType::Int8 || results.output.type == ElementType::UInt8;
  const float lowest = results.output.type == ElementType::Int8 ? -128 : 0;
  results.a = results.a * results.inverseStep + results.zeroPoint;
  results.b = results.b * results.inverseStep + results.zeroPoint;
  if (!saturates) return;
  const bool needless = results.a < lowest + 0.5F && results.b > lowest + 254.5F;
  results.activation = needless ? Activation::None : Activation::Clip;
}

}  // namespace

Rescaling foldRescaling(Results& results, bool integerSums) {
  const Placed& residual = results.residual;
  const float lift = holdsBytes(residual.type) ? liftOf(residual.type) : 0;
  const bool commutes = integerSums && results.clamps() && !results.addsAfter;
  Rescaling rescaling{.residualStep = results.residualScale};
  if (commutes || results.addsAfter) rescaling.residualStep *= results.inverseStep;
  const float dropped = -lift * rescaling.residualStep;
  if (commutes) {
    rescaling.earlyFactor = results.inverseStep;
    rescaling.earlyOffset = results.zeroPoint + dropped;
    clampInSteps(results);
    return rescaling;
  }
  rescaling.earlyOffset = results.addsBefore ? dropped : 0;
  rescaling.lateOffset = results.zeroPoint + (results.addsAfter ? dropped : 0);
  rescaling.gatesEarly =
      integerSums && results.activation == Activation::Silu && !results.addsBefore;
  if (rescaling.gatesEarly) {
    rescaling.earlyFactor = 0.5F;
    results.activation = Activation::None;
  } else {
    rescaling.scalesLate = results.inverseStep != 1 || rescaling.lateOffset != 0;
  }
  return rescaling;
}

}  // namespace saker::kernels::convolution
