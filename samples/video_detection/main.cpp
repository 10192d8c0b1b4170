// Draws labelled boxes on each frame of a video file or a camera, and tells how fast that goes.
#include <csignal>
#include <cstdio>
#include <opencv2/videoio.hpp>

#include "common/detector.hpp"

namespace samples {
namespace {

volatile std::sig_atomic_t interrupted = 0;

cv::VideoCapture openVideo(const std::string& input) {
  const bool isCamera = input.size() == 1 && std::isdigit(input[0]) != 0;
  cv::VideoCapture video = isCamera ? cv::VideoCapture(std::stoi(input)) : cv::VideoCapture(input);
  if (!video.isOpened()) throw std::runtime_error("cannot open '" + input + "' as a video");
  return video;
}

cv::VideoWriter openWriter(const std::string& path, double rate, cv::Size size) {
  constexpr double kUsualRate = 30;  // for a camera that does not tell
  const int codec = path.ends_with(".avi") ? cv::VideoWriter::fourcc('M', 'J', 'P', 'G')
                                           : cv::VideoWriter::fourcc('m', 'p', '4', 'v');
  cv::VideoWriter writer(path, codec, rate > 0 ? rate : kUsualRate, size);
  if (!writer.isOpened()) throw std::runtime_error("cannot write the video '" + path + "'");
  return writer;
}

void detectInVideo(const CommandLine& line) {
  const double mostFrames = line.has("frames") ? line.number("frames") : HUGE_VAL;
  Detector detector(line);
  cv::VideoCapture video = openVideo(line.input());
  cv::Mat frame;
  if (!video.read(frame)) throw std::runtime_error("'" + line.input() + "' has no frames");
  cv::VideoWriter writer;
  if (line.has("out"))
    writer = openWriter(line.text("out"), video.get(cv::CAP_PROP_FPS), frame.size());
  detector.detect(frame);  // builds the plan, which is no part of the rate

  // So that Ctrl-C leaves a finished file.
  std::signal(SIGINT, [](int /*signal*/) { interrupted = 1; });
  cv::TickMeter detecting;
  cv::TickMeter everything;
  everything.start();
  int frames = 0;
  do {
    detecting.start();
    const Detections found = detector.detect(frame);
    detecting.stop();
    if (writer.isOpened()) {
      drawDetections(frame, found, detector.classNames());
      writer.write(frame);
    }
  } while (++frames < mostFrames && interrupted == 0 && video.read(frame));
  everything.stop();
  std::printf("%d frames: %.1f a second, and %.1f a second for detection alone\n", frames,
              frames / everything.getTimeSec(), detecting.getFPS());
}

}  // namespace
}  // namespace samples

int main(int argc, char** argv) {
  std::vector<samples::Flag> flags = samples::Detector::flags();
  flags.push_back({"out", "detections.mp4", "the .mp4 or .avi to write; '' for none"});
  flags.push_back({"frames", "", "stops after this many", /*isNumber=*/true});
  return samples::runSample(
      argc, argv,
      "Draws labelled boxes on a video. INPUT is a file, or a camera's number from 0 to 9.", flags,
      samples::detectInVideo);
}
