// Draws the masks that TensorFlow's Mask R-CNN finds in a photo.
#include "common/command_line.hpp"

int main(int argc, char** argv) {
  const samples::Sample sample{"Draws the masks of the objects in a photo.",
                               {{"out", "masks.png", "the picture to write"},
                                {"boxes", "detection_out_final", "the layer that gives the boxes"},
                                {"masks", "detection_masks", "the layer that gives the masks"}}};
  return samples::runSample(argc, argv, sample, [](const samples::CommandLine& line) {
    const cv::Mat photo = saker::readImage(line.inputs()[0]);
    const auto predictor =
        line.predictor(saker::Task::Segment, {line.text("boxes"), line.text("masks")});
    samples::show(predictor.predict(photo), photo, line);
  });
}
