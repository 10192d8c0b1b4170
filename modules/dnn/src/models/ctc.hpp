// Decoding of connectionist temporal classification (CTC): from each step's scores to classes.
#pragma once

#include <opencv2/core.hpp>
#include <vector>

namespace saker::dnn {

// A row of scores is a step, and column 0 is the blank.

// Each step's best class, the first of equals.
std::vector<int> bestPath(const cv::Mat1f& scores);
// Merges repeats, then drops blanks.
std::vector<int> collapsePath(const std::vector<int>& path);

// The likeliest sequence, over all of its paths, that a search with `beamSize` prefixes finds. Each
// step tries its `classesTried` best classes. A constant may be added to each row.
std::vector<int> searchPrefixes(const cv::Mat1f& logProbabilities, int beamSize, int classesTried);

}  // namespace saker::dnn
