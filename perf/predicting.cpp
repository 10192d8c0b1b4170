// From frames to results: Predictor beside DetectionModel and beside the bare network.
#include <cstdio>
#include <opencv2/imgproc.hpp>
#include <saker/predictor.hpp>

#include "workload.hpp"

namespace {

using namespace workload;

constexpr const char* kUsage = R"(usage: predicting WHAT MODEL IMAGE [BATCH_MODEL]
  frame    Predictor, from the image on the host to results on the host
  detect   DetectionModel::detect likewise, with Ultralytics' preprocessing
  streams  Predictor on NV12 surfaces on the GPU, and the bare network of BATCH_MODEL, which is the
           same exported for as many images
It prints JSON, with median times. Models run in FP16, or on the CPU where there is no GPU.
)";

const saker::Options kInHalf{.precision = saker::Precision::Fp16};

// After a warm-up.
double medianMs(const std::function<void()>& work) {
  std::vector<double> times;
  work();
  for (const double seconds : {0.1, 0.4}) {
    times.clear();
    for (const Clock::time_point start = Clock::now(); secondsSince(start) < seconds;) {
      const Clock::time_point call = Clock::now();
      work();
      times.push_back(1000 * secondsSince(call));
    }
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void measureFrame(const std::string& model, const cv::Mat& frame) {
  const saker::Predictor predictor(model, {}, kInHalf);
  size_t objects = 0;
  const double time = medianMs([&] { objects = predictor.predict(frame).objects.size(); });
  std::printf("{\"ms\": %.4f, \"objects\": %zu}\n", time, objects);
}

void measureDetect(const std::string& file, const cv::Mat& frame) {
  DetectionModel model(readForGpu(file));
  Image2BlobParams input(cv::Scalar::all(1 / 255.0));
  input.swapRB = true;
  input.paddingmode = DNN_PMODE_LETTERBOX;
  input.borderValue = cv::Scalar::all(114);
  model.setInputParams(input);
  std::vector<int> classes;
  std::vector<float> scores;
  std::vector<cv::Rect> boxes;
  const double time = medianMs([&] { model.detect(frame, classes, scores, boxes, 0.25F, 0.7F); });
  std::printf("{\"ms\": %.4f, \"objects\": %zu}\n", time, boxes.size());
}

cv::Mat nv12Of(const cv::Mat& frame) {
  cv::Mat surface;
  cv::cvtColor(frame, surface, cv::COLOR_BGR2YUV_I420);
  const cv::Mat chroma = surface.rowRange(frame.rows, surface.rows);
  cv::Mat(chroma.clone().reshape(1, 2).t()).reshape(1, chroma.rows).copyTo(chroma);
  return surface;
}

void measureStreams(const std::string& model, const cv::Mat& frame, const std::string& batchModel) {
  const saker::Engine bare(batchModel, kInHalf);
  const std::vector<saker::Tensor> blob{saker::Preprocessor(bare)(frame)[0].to(bare.device())};
  saker::ExecutionContext context(bare);
  std::vector<saker::Tensor> outputs;
  const double bareTime = medianMs([&] { context.run(blob, outputs); });

  const auto streams = static_cast<int>(blob[0].shape()[0]);
  const saker::Predictor predictor(model, {.maxBatch = streams}, kInHalf);
  const cv::Mat surface = nv12Of(frame);
  std::vector<saker::Image> frames;
  frames.reserve(streams);
  for (int i = 0; i < streams; ++i) {
    frames.push_back(
        saker::Image::nv12(saker::Tensor(surface, bare.device()), saker::YuvColorSpace::Bt601));
  }
  size_t objects = 0;
  const double time = medianMs([&] { objects = predictor(frames).back().objects.size(); });
  std::printf("{\"streams\": %d, \"ms\": %.4f, \"bare_ms\": %.4f, \"objects\": %zu}\n", streams,
              time, bareTime, objects);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string what = argc > 1 ? argv[1] : "";
  if (what == "frame" && argc == 4) {
    measureFrame(argv[2], saker::readImage(argv[3]));
  } else if (what == "detect" && argc == 4) {
    measureDetect(argv[2], saker::readImage(argv[3]));
  } else if (what == "streams" && argc == 5) {
    measureStreams(argv[2], saker::readImage(argv[3]), argv[4]);
  } else {
    std::fputs(kUsage, stderr);
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
