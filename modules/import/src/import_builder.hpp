// The builder that every importer writes through: what they all compose out of ops.
#pragma once

#include "graph/builder.hpp"
#include "graph/ops/reduction.hpp"
#include "layers/settings.hpp"

namespace saker {

// The permutations from NHWC to NCHW and back, for any rank from 2.
Ints toChannelsFirst(int rank);
Ints toChannelsLast(int rank);

// The axes [first, end).
Ints axisRange(int first, int end);

class ImportBuilder : public Builder {
 public:
  using Builder::Builder;

  // An undefined tensor unless the file holds the value.
  HostTensor constantOf(ValueId value) const { return info(value).constant; }

  // The sizes of the axes [first, end), as Int64. A constant where they are known.
  ValueId sizes(ValueId value, int64_t first = 0, int64_t end = INT64_MAX);
  // To the shape that these lists of sizes make together.
  ValueId reshapeTo(ValueId value, Values sizeLists);
  ValueId squeeze(ValueId value, const Ints& axes);
  ValueId unsqueeze(ValueId value, const Ints& axes);
  ValueId reduce(ops::Reduce::Kind kind, ValueId value, const Ints& axes);  // keeps the axes
  // `repeats` is an Int64 list with a count for each axis.
  ValueId tile(ValueId value, ValueId repeats);
  // Of data [N,C,H,W]. With `depthLast`, a block's pixels are the outer part of the channels.
  ValueId depthToSpace(ValueId data, int64_t block, bool depthLast);
  ValueId spaceToDepth(ValueId data, int64_t block);

  // A function of a value and a number of its type.
  ValueId withNumber(Function function, ValueId value, double number);
  ValueId scaled(ValueId value, double factor);
  // A function of a value and a vector that runs along its axis 1.
  ValueId withChannels(Function function, ValueId value, ValueId vector);

  struct BatchNorm {
    ValueId mean = kNoValue;  // if left out, both are taken from the batch
    ValueId variance = kNoValue;
    ValueId scale = kNoValue;  // optional, as is the bias
    ValueId bias = kNoValue;
    float epsilon = 0;
  };
  ValueId batchNorm(ValueId value, BatchNorm statistics);

  // x / sqrt(sum of squares + epsilon), with the sum over `axes`.
  ValueId normalizeL2(ValueId value, const Ints& axes, float epsilon);

  // Darknet's. Not a space-to-depth: it reads the input as if that had fewer, larger planes.
  ValueId reorg(ValueId data, int64_t stride, int64_t resultChannels = kUnknown);

  // For when weights were reordered, as their first form would double the model's memory.
  void dropUnusedConstants();

  // Layers that Caffe's and TensorFlow's text files spell alike.
  ValueId priorBox(const Settings& settings, ValueId features, ValueId image);
  ValueId detectionOutput(const Settings& settings, Values inputs);

  // For the result of an op whose shape rule waits for the rank of an input.
  ValueId knownToBe(ValueId value, Shape shape);
  // A finished graph holds only what the shape rules give, as it does when it is read back.
  void forgetAssumedShapes();

 private:
  bool assumesShapes_ = false;

  // As reshapeTo, but a 0 is a size.
  ValueId reshapeExactly(ValueId value, Values sizeLists);
};

}  // namespace saker
