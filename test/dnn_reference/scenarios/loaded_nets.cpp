// Networks that are read from a model.
#include "scenario.hpp"
#include "toy_models/toy_models.hpp"

namespace {

SCENARIO(ForwardWithMeanAndScale) {
  cv::RNG random(1);
  const cv::Mat blob = saker::test::noise({1, 3, 8, 8}, CV_8U, random);
  for (const bool fusion : {true, false}) {
    Net net = readNetFromONNX(saker::test::convolutionalModel().bytes());
    for (const cv::String& name : net.getUnconnectedOutLayersNames()) {
      results.addText("output", name);
    }
    net.enableFusion(fusion);
    net.setInput(blob, "image", 1 / 64.0, {100, 120, 140});
    for (const char* name : {"", "averages", "features"}) {
      results.add(name, net.forward(name), 1e-5);
    }
  }
}

}  // namespace
