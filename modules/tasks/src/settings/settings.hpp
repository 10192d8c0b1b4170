// All that is known of how a model takes images and what it gives.
#pragma once

#include "saker/predictor.hpp"
#include "vision/detector_layout.hpp"

namespace saker::tasks {

// Each source fills in what those before it have left open.
struct Settings {
  PredictorOptions options;
  std::string classNamesSource = "the list of class names";  // for errors

  // Of the preprocessing. A source that gives the fit gives these too.
  cv::Vec2d cropShare{1, 1};      // of the resized image's sides that the input shows
  bool cropsAtEvenPixel = false;  // as torchvision rounds half a pixel; else down
  int longestSide = 0;            // of Fit::Cover
  int sizeMultiple = 0;           // of an open size that follows the image
  bool sizeIsOpen = false;

  // Of the outputs.
  std::optional<DetectorLayout> layout;
  std::optional<int64_t> pointCount;
  int64_t pointValues = 3;
  std::optional<float> usualOverlap;  // for a head that gives many boxes for an object
  bool hasExportedSuppression = false;
  bool scoresEachClass = false;  // a classifier with a sigmoid for each
};

void fillIn(Settings& settings, const Settings& from);

// From the metadata that Ultralytics and YOLOv5 write. Nothing if the model has none of it.
std::optional<Settings> settingsInMetadata(const std::map<std::string, std::string>& metadata);
// From the JSON files of Hugging Face's transformers and timm.
Settings settingsInFolder(const std::string& folder);
Settings settingsOfFamily(const std::string& name);

// Sets the mean and the scale from those for pixels from 0 to 1.
void normalize(PredictorOptions& options, const cv::Scalar& mean, const cv::Scalar& deviation);
void normalizeAsImageNet(PredictorOptions& options);

// Fails unless there is a name for each class, or none at all. One more for a background is
// dropped.
void fitClassNames(Settings& settings, int64_t classCount);

}  // namespace saker::tasks
