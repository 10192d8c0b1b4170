// An Int8Scheme as the section INT8 holds it.
#pragma once

#include "compile/int8.hpp"

namespace saker::engine_file {

struct StoredScales {
  struct Range {
    LayerOperand operand;
    ValueRange range;
    SAKER_FIELDS(operand, range)
  };
  struct Pin {
    LayerId layer = 0;
    bool toInt8 = false;
    SAKER_FIELDS(layer, toInt8)
  };
  struct Means {
    LayerId layer = 0;
    std::vector<float> values;
    SAKER_FIELDS(layer, values)
  };
  std::vector<Range> ranges;
  bool perChannel = true;
  std::vector<LayerId> keptFloat;
  std::vector<Pin> pins;
  std::vector<ValueRange> inputRanges;
  std::vector<ValueRange> outputRanges;
  std::vector<Means> means;
  SAKER_FIELDS(ranges, perChannel, keptFloat, pins, inputRanges, outputRanges, means)
};

StoredScales storeScales(const Int8Scheme& scheme);
// Fails unless they fit the graph.
Int8Scheme restoreScales(const StoredScales& stored, const Graph& graph);

}  // namespace saker::engine_file
