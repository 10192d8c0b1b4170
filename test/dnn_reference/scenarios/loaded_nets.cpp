// Networks that are read from a model.
#include "scenario.hpp"
#include "support/files.hpp"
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

SCENARIO(ErrorCodesOfMissingFiles) {
  const saker::test::TemporaryFolder folder;
  const auto absent = [&](const std::string& extension) { return folder.path("no." + extension); };
  const auto addCode = [&](const std::string& what, const auto& read) {
    try {
      read();
      results.addText(what, "no error");
    } catch (const cv::Exception& error) {
      results.addText(what, std::to_string(error.code));
    }
  };
  for (const char* extension : {"onnx", "pb", "prototxt", "cfg", "unknown"}) {
    addCode(extension, [&] { readNet(absent(extension)); });
  }
  const std::string config = folder.write(
      "a.cfg", saker::test::bytesOf("[net]\nwidth=8\nheight=8\nchannels=3\n[maxpool]\nsize=2\n"));
  addCode("weights", [&] { readNet(config, absent("weights")); });
  addCode("framework", [&] { readNet(absent("dat"), "", "onnx"); });
  addCode("ONNX", [&] { readNetFromONNX(absent("bin")); });
  addCode("Darknet", [&] { readNetFromDarknet(absent("txt")); });
  addCode("Caffe", [&] { readNetFromCaffe(absent("txt")); });
  addCode("TensorFlow", [&] { readNetFromTensorflow(absent("bin")); });
  addCode("tensor", [&] { readTensorFromONNX(absent("pb")); });
  addCode("Model", [&] { const Model model(absent("onnx")); });
}

}  // namespace
