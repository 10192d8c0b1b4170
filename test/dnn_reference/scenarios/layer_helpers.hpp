// Short ways to describe layers, for the scenarios that build networks by hand.
#pragma once

#include "scenario.hpp"

#ifdef AGAINST_OPENCV
#include <opencv2/dnn/all_layers.hpp>
#include <opencv2/dnn/shape_utils.hpp>
#else
#include <saker/dnn/all_layers.hpp>
#include <saker/dnn/layer.details.hpp>
#include <saker/dnn/shape_utils.hpp>
#endif

#include <sstream>

namespace {

using saker::test::Results;
using MatShapes = std::vector<MatShape>;

// The same for equal arguments.
inline cv::Mat uniform(const MatShape& sizes, float low = -1, float high = 1, int seed = 0) {
  cv::Mat mat(sizes, CV_32F);
  cv::RNG(total(sizes) * 16 + seed).fill(mat, cv::RNG::UNIFORM, low, high);
  return mat;
}

// From "key=1 other=0.5,2 word=max".
inline LayerParams parsedParams(const std::string& settings, std::vector<cv::Mat> blobs = {}) {
  LayerParams params;
  params.blobs = std::move(blobs);
  std::istringstream entries(settings);
  for (std::string key, value; std::getline(entries >> std::ws, key, '=') >> value;) {
    if (std::isalpha(value[0]) != 0) {
      params.set(key, value);
      continue;
    }
    std::vector<double> numbers;
    std::istringstream list(value);
    for (std::string number; std::getline(list, number, ',');) numbers.push_back(std::stod(number));
    const int count = static_cast<int>(numbers.size());
    params.set(key, value.find('.') == std::string::npos
                        ? DictValue::arrayInt(numbers.begin(), count)
                        : DictValue::arrayReal(numbers.begin(), count));
  }
  return params;
}

// Gives its id. With no sources it reads the layer before.
inline int append(Net& net, const std::string& name, const std::string& type,
                  const std::string& settings = "", std::vector<cv::Mat> blobs = {},
                  const std::vector<std::pair<int, int>>& sources = {}) {
  LayerParams params = parsedParams(settings, std::move(blobs));
  if (sources.empty()) return net.addLayerToPrev(name, type, params);
  const int id = net.addLayer(name, type, params);
  int input = 0;
  for (const auto& [layer, output] : sources) net.connect(layer, output, id, input++);
  return id;
}

inline std::vector<uchar> bufferOf(const std::string& text) { return {text.begin(), text.end()}; }

template <class Work>
void addWhetherItThrows(Results& results, const std::string& what, const Work& work) {
  try {
    work();
    results.addText(what, "returns");
  } catch (const cv::Exception&) {
    results.addText(what, "throws");
  }
}

}  // namespace
