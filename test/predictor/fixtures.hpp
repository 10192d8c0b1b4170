// Small models, scenes and devices for the tests of Predictor.
#pragma once

#include <gmock/gmock.h>

#include <saker/predictor.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "toy_models/onnx_writer.hpp"

namespace saker::test {

// Smooth blotches of colour.
cv::Mat3b sceneOf(cv::Size size, int seed);

Engine engineOf(const OnnxWriter& model, const Options& options = {.device = Device::Cpu});

inline constexpr int kYoloSide = 64;
inline constexpr int kYoloCells = 8 * 8 + 4 * 4 + 2 * 2;
inline constexpr int kYoloClasses = 3;
inline constexpr int kYoloPrototypes = 4;
inline constexpr int kYoloPoints = 2;

// A seeded head as Ultralytics exports it, for exactly so many images, with its metadata. "table"
// is [images, 4 + classes + other values, cells], and "prototypes" [images, 4, 16, 16].
OnnxWriter smallYolo(Task task, int64_t images = 1, bool declaresTable = true);

// Runs on "cpu" and on "cuda", or skips.
class OnDevice : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override;
  static Options options() { return {.device = GetParam(), .allowFallback = false}; }
  static Predictor open(const OnnxWriter& model, const PredictorOptions& settings = {}) {
    return Predictor(engineOf(model, options()), settings);
  }
};

void expectTheSame(const Prediction& found, const Prediction& expected);

}  // namespace saker::test
