// Runs recorded cases frame after frame on one network, where state could leak between frames.
#include <gtest/gtest.h>

#include <algorithm>
#include <saker/dnn.hpp>

#include "cases/case_folder.hpp"
#include "support/harness.hpp"

namespace saker::test {
namespace {

std::filesystem::path folderOf(const std::string& name) {
  return std::filesystem::path(SAKER_RECORDED_CASES) / name;
}

class Frames : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string reason = whyUnavailable(configuration(GetParam()));
    if (!reason.empty()) GTEST_SKIP() << reason;
  }

  // Runs every data set in turn, twice over, and gives the number of plans that this built.
  static int64_t runInTurn(const std::string& name) {
    const Case recorded = loadCase(folderOf(name));
    const Configuration& chosen = configuration(GetParam());
    const std::shared_ptr<EngineImpl> engine = makeEngine(recorded.graph, chosen);
    ContextImpl session(engine);
    std::vector<Array> outputs;
    for (size_t frame = 0; frame < 2 * recorded.dataSets.size(); ++frame) {
      const DataSet& data = recorded.dataSets[frame % recorded.dataSets.size()];
      std::vector<Array> inputs(data.inputs.size());
      std::ranges::transform(data.inputs, inputs.begin(), Array::of);
      session.run(inputs, recorded.options.outputs, Device::Cpu, outputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const HostTensor found(outputs[i].type, outputs[i].shape, outputs[i].memory);
        EXPECT_EQ(differenceBetween(found, data.expected[i], toleranceOf(chosen)), "")
            << "frame " << frame << ", output " << i;
      }
    }
    return engine->counters().plansBuilt;
  }
};

TEST_P(Frames, KeepNoRowsOfEarlierDetections) {
  std::vector<int> counts;
  for (const DataSet& data : loadCase(folderOf("text_graph/detection_counts")).dataSets) {
    const std::vector<double> rows = data.expected[0].toDoubles();
    int& count = counts.emplace_back();
    for (size_t score = 2; score < rows.size(); score += 7) count += rows[score] > 0 ? 1 : 0;
  }
  ASSERT_EQ(counts, (std::vector{99, 0, 100, 1, 100}));
  EXPECT_EQ(runInTurn("text_graph/detection_counts"), 1);
}

TEST_P(Frames, GetNewPriorsForANewSize) {
  EXPECT_EQ(runInTurn("text_graph/ssd_at_two_sizes"), 2);
  EXPECT_EQ(runInTurn("caffe/prior_boxes_at_two_sizes"), 2);
}

cv::Mat matOf(const HostTensor& tensor) {
  return {std::vector<int>(tensor.shape().begin(), tensor.shape().end()), CV_32F, tensor.data()};
}

TEST_P(Frames, SetBothSiameseInputsInEitherOrderWithOnePlan) {
  const Configuration& chosen = configuration(GetParam());
  const Case recorded = loadCase(folderOf("tensorflow/siamese"));
  dnn::Net net = dnn::readNet(folderOf("tensorflow/siamese/model.pb"));
  if (chosen.kind == Configuration::Kind::Cuda) {
    const bool half = chosen.options.precision == Precision::Fp16;
    net.setPreferableBackend(dnn::DNN_BACKEND_CUDA);
    net.setPreferableTarget(half ? dnn::DNN_TARGET_CUDA_FP16 : dnn::DNN_TARGET_CUDA);
  }
  for (size_t frame = 0; frame < 2 * recorded.dataSets.size(); ++frame) {
    const DataSet& data = recorded.dataSets[frame % recorded.dataSets.size()];
    for (const size_t side : {frame % 2, 1 - frame % 2}) {
      net.setInput(matOf(data.inputs[side]), recorded.graph.inputs[side].name);
    }
    const cv::Mat distance = net.forward();
    EXPECT_LE(cv::norm(distance, matOf(data.expected.back()), cv::NORM_RELATIVE | cv::NORM_L2),
              recorded.options.toleranceFactor * toleranceOf(chosen))
        << "frame " << frame;
  }
  EXPECT_EQ(net.getPlansBuilt(), 1);
}

INSTANTIATE_TEST_SUITE_P(On, Frames, testing::Values("cpu", "cuda_fp32", "cuda_fp16"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace saker::test
