// How the program's flags and the parameters of Triton's backend write their values. Each function
// throws std::invalid_argument with the form that it expects.
#pragma once

#include <saker/predictor.hpp>

namespace saker::notation {

// Such as 0.5 or 1/255.
double parseNumber(const std::string& word);
// A number from 0 to 1.
float parseShare(const std::string& word);
// One number for all channels, or three with commas between them.
cv::Scalar parseChannels(const std::string& word);
ChannelOrder parseChannelOrder(const std::string& word);
Precision parsePrecision(const std::string& word);

// Such as 1x3x224x224.
std::vector<int64_t> parseShape(const std::string& word);
// MIN:OPTIMAL:MAX.
Options::ShapeRange parseRange(const std::string& word);
// WIDTHxHEIGHT, or a square's side.
cv::Size parseSize(const std::string& word);

}  // namespace saker::notation
