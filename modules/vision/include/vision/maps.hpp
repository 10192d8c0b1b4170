// Outputs that are stacks of maps: which way they lie, and how they give each pixel's class.
#pragma once

#include <opencv2/core/types.hpp>

#include "graph/builder.hpp"

namespace saker {

// The first output of a graph that is sized for an input.
struct MapProbe {
  const Graph& sized;
  cv::Size inputSize;
  bool inputHasChannelsLast = false;
  int64_t images = 1;
  std::string_view advice = ": use predict";  // ends an error
};

// Whether a map of so many rows and columns has the image's proportions.
bool hasProportionsOf(cv::Size image, int64_t rows, int64_t columns);

// Of the channels: 1 or 3.
int mapAxisOf(const MapProbe& probe);

// How a segmenter's output gives each pixel's class.
struct SegmentCoding {
  enum class Kind : uint8_t { Scores, Foreground, Classes };
  std::string output;
  std::optional<int> axis;  // of the channels; absent in [1,H,W]
  Kind kind = Kind::Scores;
  double threshold = 0;  // of the foreground
};

SegmentCoding segmentCodingOf(const MapProbe& probe, const std::string& name);

// The class of a pixel that has a NaN among its scores.
inline constexpr int kNoClass = INT32_MIN;

// From the output, or from that at another size, to Int32 [N,H,W] or that with an axis of 1 more.
ValueId appendClasses(Builder& build, const SegmentCoding& coding, ValueId scores);

}  // namespace saker
