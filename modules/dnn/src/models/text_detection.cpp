// The text detectors: DB (Liao et al., 2020) and EAST (Zhou et al., 2017).
#include <algorithm>
#include <numbers>
#include <opencv2/imgproc.hpp>
#if CV_VERSION_MAJOR >= 5
#include <opencv2/geometry.hpp>
#endif

#include "inference/mats.hpp"
#include "models/model_impl.hpp"
#include "saker/dnn/nms.hpp"
#include "saker/dnn/read.hpp"
#include "saker/dnn/text.hpp"

namespace saker::dnn {
namespace {

constexpr float kDegreesPerRadian = 180 / std::numbers::pi_v<float>;

using Corners = std::array<cv::Point2f, 4>;

struct TextRegion {
  cv::RotatedRect box;
  Corners corners;
  float confidence = 0;
};

cv::Point2f mapped(const BoxChoice& mapping, cv::Point2f point) {
  return {point.x * mapping.scale[0] + mapping.offset[0],
          point.y * mapping.scale[1] + mapping.offset[1]};
}

// DB

cv::Mat1f textMapOf(const cv::Mat& output, const std::string& name) {
  Shape shape = layoutOf(output).shape;
  if (shape.size() == 4 && shape[1] != 1 && shape[3] == 1) shape.pop_back();
  const int64_t rows = shape[shape.size() - 2];
  require(rows * shape.back() == elementCount(shape), "expected the output '", name,
          "' to be one map [1,1,H,W] or [1,H,W,1], found ", layoutOf(output).shape);
  return output.reshape(1, {static_cast<int>(rows), static_cast<int>(shape.back())});
}

float meanInside(const cv::Mat1f& map, const std::vector<cv::Point>& outline) {
  const cv::Rect bounds = cv::boundingRect(outline);
  cv::Mat1b inside = cv::Mat1b::zeros(bounds.size());
  cv::fillPoly(inside, std::vector<std::vector<cv::Point>>{outline}, 1, cv::LINE_8, 0,
               -bounds.tl());
  return static_cast<float>(cv::mean(map(bounds), inside)[0]);
}

// The same box, described as cv::dnn does: its long side is the width, unless that is steep.
cv::RotatedRect alongText(cv::RotatedRect box) {
  constexpr float kSteep = 60;
  if (box.size.width >= box.size.height && std::abs(box.angle) < kSteep) return box;
  const float turn = box.angle == 0 ? 0 : std::copysign(90.F, box.angle);
  return {box.center, {box.size.height, box.size.width}, box.angle - turn};
}

// Of a side, in a quadrangle that runs clockwise on the screen.
cv::Point2f outwardNormalOf(cv::Point2f from, cv::Point2f to) {
  return cv::Point2f(to.y - from.y, from.x - to.x) / cv::norm(to - from);
}

// The network is trained on shrunken regions, so each side moves out. As in cv::dnn, it starts from
// corners at whole pixels.
Corners unclipped(const cv::RotatedRect& box, double ratio) {
  constexpr float kLeastSideToRound = 3;
  const double distance = ratio * box.size.area() / (2 * (box.size.width + box.size.height));
  Corners inner;
  box.points(inner.data());
  if (std::min(box.size.width, box.size.height) >= kLeastSideToRound) {
    for (cv::Point2f& corner : inner) corner = cv::Point(corner);
  }
  Corners outer;
  for (size_t i = 0; i < inner.size(); ++i) {
    const cv::Point2f before = outwardNormalOf(inner[(i + 3) % 4], inner[i]);
    const cv::Point2f after = outwardNormalOf(inner[i], inner[(i + 1) % 4]);
    outer[i] = inner[i] + (before + after) * (distance / (1 + before.dot(after)));
  }
  return outer;
}

std::vector<TextRegion> findText(Model::Impl& model, const DbSettings& settings,
                                 cv::InputArray frame) {
  constexpr float kLeastSide = 3;  // in the map's pixels
  const cv::Mat output = model.onlyOutput(frame);
  const cv::Mat1f map = textMapOf(output, model.outputNames[0]);
  const BoxChoice toFrame = model.mappingTo(frame.size(), map.size());
  std::vector<std::vector<cv::Point>> outlines;
  cv::findContours(map > settings.binaryThreshold, outlines, cv::RETR_LIST,
                   cv::CHAIN_APPROX_SIMPLE);
  if (settings.maxCandidates > 0 && settings.maxCandidates < std::ssize(outlines)) {
    outlines.resize(settings.maxCandidates);
  }
  std::vector<TextRegion> regions;
  for (std::vector<cv::Point>& outline : outlines) {
    const float confidence = meanInside(map, outline);
    if (confidence < settings.polygonThreshold) continue;
    for (cv::Point& point : outline) {
      const cv::Point2f exact = mapped(toFrame, point);
      point = {cvFloor(exact.x), cvFloor(exact.y)};
    }
    const cv::RotatedRect tight = cv::minAreaRect(outline);
    if (std::min(tight.size.height / toFrame.scale[0], tight.size.width / toFrame.scale[1]) <
        kLeastSide) {
      continue;
    }
    const Corners corners = unclipped(alongText(tight), settings.unclipRatio);
    regions.push_back({alongText(cv::minAreaRect(corners)), corners, confidence});
  }
  return regions;
}

// EAST

constexpr int kGeometryValues = 5;

// The scores and the geometry, each with a cell's values as its channels.
std::pair<cv::Mat, cv::Mat> eastMapsOf(std::vector<cv::Mat> outputs) {
  if (outputs[0].total() > outputs[1].total()) std::swap(outputs[0], outputs[1]);
  const Shape scores = layoutOf(outputs[0]).shape;
  const Shape geometry = layoutOf(outputs[1]).shape;
  const auto hasChannelsAt = [&](size_t axis) {
    if (scores.size() != 4 || scores[0] != 1 || scores[axis] != 1) return false;
    Shape expected = scores;
    expected[axis] = kGeometryValues;
    return geometry == expected;
  };
  const bool isPlanar = hasChannelsAt(1);
  require(isPlanar || hasChannelsAt(3), "expected scores [1,1,H,W] and geometry [1,5,H,W], found ",
          scores, " and ", geometry);
  const int* sides = &outputs[0].size[isPlanar ? 2 : 1];
  const cv::Mat cells = isPlanar ? cv::Mat(outputs[1].reshape(1, kGeometryValues).t()) : outputs[1];
  return {outputs[0].reshape(1, 2, sides), cells.reshape(kGeometryValues, 2, sides)};
}

cv::RotatedRect boxAround(cv::Point2f cell, const cv::Vec<float, kGeometryValues>& geometry) {
  const auto [top, right, bottom, left, angle] = geometry.val;  // anticlockwise
  const cv::Point2f rightwards(std::cos(angle), -std::sin(angle));
  const cv::Point2f downwards(-rightwards.y, rightwards.x);
  return {cell + (rightwards * (right - left) + downwards * (bottom - top)) / 2,
          {left + right, top + bottom},
          -angle * kDegreesPerRadian};
}

// A frame of other proportions than the blob's shears a turned box. The corners follow that, and
// the rectangle encloses them.
TextRegion regionInFrame(const cv::RotatedRect& box, const BoxChoice& toFrame, float confidence) {
  const float angle = box.angle / kDegreesPerRadian;
  const auto stretched = [&](float x, float y) {
    return cv::Point2f(x * toFrame.scale[0], y * toFrame.scale[1]);
  };
  const cv::Point2f along = stretched(std::cos(angle), std::sin(angle));
  const cv::Point2f side = stretched(-std::sin(angle), std::cos(angle)) * box.size.height;
  const float length = std::hypot(along.x, along.y);
  const cv::Size2f size(box.size.width * length + std::abs(along.dot(side)) / length,
                        static_cast<float>(along.cross(side)) / length);
  TextRegion region{
      {mapped(toFrame, box.center), size, std::atan2(along.y, along.x) * kDegreesPerRadian},
      {},
      confidence};
  box.points(region.corners.data());
  for (cv::Point2f& corner : region.corners) corner = mapped(toFrame, corner);
  return region;
}

std::vector<TextRegion> findText(Model::Impl& model, const EastSettings& settings,
                                 cv::InputArray frame) {
  const Turns::Turn turn = detail::Access::takeTurn(model.net);
  model.setFrame(frame);
  require(model.outputNames.size() == 2, "expected two outputs, scores and geometry, found ",
          model.outputNames.size(), ": choose them with setOutputNames");
  std::vector<cv::Mat> outputs;
  model.net.forward(outputs, model.outputNames);
  for (size_t i = 0; i < outputs.size(); ++i) checkOutput(outputs[i], model.outputNames[i]);
  const auto [scores, geometry] = eastMapsOf(outputs);
  const float stride = std::round(static_cast<float>(model.params.size.width) / scores.cols);

  std::vector<cv::RotatedRect> boxes;
  std::vector<float> confidences;
  for (int y = 0; y < scores.rows; ++y) {
    for (int x = 0; x < scores.cols; ++x) {
      if (scores.at<float>(y, x) <= settings.confThreshold) continue;
      confidences.push_back(scores.at<float>(y, x));
      boxes.push_back(boxAround(cv::Point2f(x, y) * stride,
                                geometry.at<cv::Vec<float, kGeometryValues>>(y, x)));
    }
  }
  std::vector<int> kept;
  NMSBoxes(boxes, confidences, settings.confThreshold, settings.nmsThreshold, kept);
  const BoxChoice toFrame = model.mappingTo(frame.size(), model.params.size);
  std::vector<TextRegion> regions;
  regions.reserve(kept.size());
  for (const int i : kept) regions.push_back(regionInFrame(boxes[i], toFrame, confidences[i]));
  return regions;
}

std::vector<TextRegion> findText(Model::Impl& model, cv::InputArray frame) {
  return std::visit([&](const auto& settings) { return findText(model, settings, frame); },
                    model.textDetector);
}

DbSettings& dbOf(Model::Impl& model) { return std::get<DbSettings>(model.textDetector); }
EastSettings& eastOf(Model::Impl& model) { return std::get<EastSettings>(model.textDetector); }

}  // namespace

void TextDetectionModel::detect(cv::InputArray frame,
                                std::vector<std::vector<cv::Point>>& detections,
                                std::vector<float>& confidences) const {
  detections.clear();
  confidences.clear();
  for (const TextRegion& region : findText(*impl, frame)) {
    detections.emplace_back(region.corners.begin(), region.corners.end());
    confidences.push_back(region.confidence);
  }
}

void TextDetectionModel::detect(cv::InputArray frame,
                                std::vector<std::vector<cv::Point>>& detections) const {
  std::vector<float> confidences;
  detect(frame, detections, confidences);
}

void TextDetectionModel::detectTextRectangles(cv::InputArray frame,
                                              std::vector<cv::RotatedRect>& detections,
                                              std::vector<float>& confidences) const {
  detections.clear();
  confidences.clear();
  for (const TextRegion& region : findText(*impl, frame)) {
    detections.push_back(region.box);
    confidences.push_back(region.confidence);
  }
}

void TextDetectionModel::detectTextRectangles(cv::InputArray frame,
                                              std::vector<cv::RotatedRect>& detections) const {
  std::vector<float> confidences;
  detectTextRectangles(frame, detections, confidences);
}

TextDetectionModel_EAST::TextDetectionModel_EAST() : TextDetectionModel_EAST(Net()) {}
TextDetectionModel_EAST::TextDetectionModel_EAST(const std::string& model,
                                                 const std::string& config)
    : TextDetectionModel_EAST(readNet(model, config)) {}
TextDetectionModel_EAST::TextDetectionModel_EAST(const Net& network) : TextDetectionModel(network) {
  impl->textDetector = EastSettings();
}

TextDetectionModel_EAST& TextDetectionModel_EAST::setConfidenceThreshold(float confThreshold) {
  eastOf(*impl).confThreshold = confThreshold;
  return *this;
}

float TextDetectionModel_EAST::getConfidenceThreshold() const {
  return eastOf(*impl).confThreshold;
}

TextDetectionModel_EAST& TextDetectionModel_EAST::setNMSThreshold(float nmsThreshold) {
  eastOf(*impl).nmsThreshold = nmsThreshold;
  return *this;
}

float TextDetectionModel_EAST::getNMSThreshold() const { return eastOf(*impl).nmsThreshold; }

TextDetectionModel_DB::TextDetectionModel_DB() = default;
TextDetectionModel_DB::TextDetectionModel_DB(const std::string& model, const std::string& config)
    : TextDetectionModel_DB(readNet(model, config)) {}
TextDetectionModel_DB::TextDetectionModel_DB(const Net& network) : TextDetectionModel(network) {}

TextDetectionModel_DB& TextDetectionModel_DB::setBinaryThreshold(float binaryThreshold) {
  dbOf(*impl).binaryThreshold = binaryThreshold;
  return *this;
}

float TextDetectionModel_DB::getBinaryThreshold() const { return dbOf(*impl).binaryThreshold; }

TextDetectionModel_DB& TextDetectionModel_DB::setPolygonThreshold(float polygonThreshold) {
  dbOf(*impl).polygonThreshold = polygonThreshold;
  return *this;
}

float TextDetectionModel_DB::getPolygonThreshold() const { return dbOf(*impl).polygonThreshold; }

TextDetectionModel_DB& TextDetectionModel_DB::setUnclipRatio(double unclipRatio) {
  require(unclipRatio >= 0, "expected an unclip ratio of at least 0, found ", unclipRatio);
  dbOf(*impl).unclipRatio = unclipRatio;
  return *this;
}

double TextDetectionModel_DB::getUnclipRatio() const { return dbOf(*impl).unclipRatio; }

TextDetectionModel_DB& TextDetectionModel_DB::setMaxCandidates(int maxCandidates) {
  dbOf(*impl).maxCandidates = maxCandidates;
  return *this;
}

int TextDetectionModel_DB::getMaxCandidates() const { return dbOf(*impl).maxCandidates; }

}  // namespace saker::dnn
