// Draws what a model finds on video files and cameras. A frame of each makes one batch.
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <list>
#include <opencv2/videoio.hpp>

#include "common/command_line.hpp"

namespace samples {
namespace {

volatile std::sig_atomic_t interrupted = 0;

struct Stream {
  Stream(const std::string& input, const std::string& output) {
    const bool isCamera = input.size() == 1 && std::isdigit(input[0]) != 0;
    isCamera ? video.open(std::stoi(input)) : video.open(input);
    if (!video.read(frame)) throw std::runtime_error("cannot read a frame from '" + input + "'");
    if (output.empty()) return;
    constexpr double kUsualRate = 30;  // for a camera that does not tell
    const double rate = video.get(cv::CAP_PROP_FPS);
    const int codec = output.ends_with(".avi") ? cv::VideoWriter::fourcc('M', 'J', 'P', 'G')
                                               : cv::VideoWriter::fourcc('m', 'p', '4', 'v');
    if (!writer.open(output, codec, rate > 0 ? rate : kUsualRate, frame.size())) {
      throw std::runtime_error("cannot write the video '" + output + "'");
    }
  }

  cv::VideoCapture video;
  cv::VideoWriter writer;
  cv::Mat frame;
};

// Several streams get "boxes-0.mp4", "boxes-1.mp4" and so on.
std::string outputFor(const CommandLine& line, size_t stream) {
  std::filesystem::path file = line.text("out");
  if (file.empty() || line.inputs().size() == 1) return file;
  file.replace_filename(file.stem().string() + "-" + std::to_string(stream) +
                        file.extension().string());
  line.refuseAsOutput(file);
  return file;
}

void detectInVideos(const CommandLine& line) {
  const saker::Predictor predictor = line.predictor({});
  std::list<Stream> streams;
  for (const std::string& input : line.inputs())
    streams.emplace_back(input, outputFor(line, streams.size()));
  const auto predict = [&] {
    std::vector<saker::Image> batch;
    for (const Stream& stream : streams) batch.emplace_back(stream.frame);
    return predictor(batch);
  };
  predict();  // builds the plan, which is no part of the rate

  // So that Ctrl-C leaves finished files.
  std::signal(SIGINT, [](int /*signal*/) { interrupted = 1; });
  const double mostRounds = line.has("frames") ? line.number("frames") : HUGE_VAL;
  cv::TickMeter predicting;
  cv::TickMeter everything;
  everything.start();
  int frames = 0;
  for (int round = 0; round < mostRounds && interrupted == 0 && !streams.empty(); ++round) {
    predicting.start();
    const std::vector<saker::Prediction> found = predict();
    predicting.stop();
    for (size_t i = 0; Stream & stream : streams) {
      if (!stream.writer.isOpened()) continue;
      saker::draw(found[i++], stream.frame);
      stream.writer.write(stream.frame);
    }
    frames += static_cast<int>(found.size());
    streams.remove_if([](Stream& stream) { return !stream.video.read(stream.frame); });
  }
  everything.stop();
  std::printf("%d frames: %.1f a second, and %.1f a second for detection alone\n", frames,
              frames / everything.getTimeSec(), frames / predicting.getTimeSec());
}

}  // namespace
}  // namespace samples

int main(int argc, char** argv) {
  const samples::Sample sample{
      "Draws labelled boxes on videos. Each INPUT is a file, or a camera's number from 0 to 9.",
      {{"out", "detections.mp4", "the .mp4 or .avi to write; '' for none"},
       {"frames", "", "stops after this many of each", /*isNumber=*/true}},
      /*takesSeveralInputs=*/true};
  return samples::runSample(argc, argv, sample, samples::detectInVideos);
}
