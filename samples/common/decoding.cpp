// Reads the boxes out of each kind of detector's outputs.
#include "common/decoding.hpp"

#include <algorithm>
#include <map>
#include <saker/dnn.hpp>
#include <span>
#include <stdexcept>

namespace samples {
namespace {

void expect(bool condition, const std::string& form) {
  if (!condition)
    throw std::runtime_error("the model's outputs are not " + form + "; is its family another?");
}

int lastSize(const cv::Mat& output) { return output.size[output.dims - 1]; }

cv::Mat rowsOf(const cv::Mat& output) {
  if (output.empty()) return {};
  return {static_cast<int>(output.total() / lastSize(output)), lastSize(output), CV_32F,
          output.data};
}

// The best of a row's scores, which start at column `first`.
Detection bestClass(const cv::Mat& row, int first, int end) {
  const std::span scores(row.ptr<float>() + first, row.ptr<float>() + end);
  const auto best = std::ranges::max_element(scores);
  return {.label = static_cast<int>(best - scores.begin()), .score = *best};
}

cv::Rect2d aroundCentre(const cv::Vec4d& box, cv::Size2d unit) {
  return {(box[0] - box[2] / 2) * unit.width, (box[1] - box[3] / 2) * unit.height,
          box[2] * unit.width, box[3] * unit.height};
}

cv::Vec4d boxIn(const cv::Mat& row) { return cv::Vec4f(row.ptr<float>()); }

// For rows that start with a centre and a size, and end with the scores.
void addRows(const cv::Mat& rows, int firstScore, cv::Size2d unit, float threshold,
             Detections& found) {
  for (int i = 0; i < rows.rows; ++i) {
    Detection detection = bestClass(rows.row(i), firstScore, rows.cols);
    detection.box = aroundCentre(boxIn(rows.row(i)), unit);
    if (detection.score > threshold) found.push_back(detection);
  }
}

struct Cell {
  double x;
  double y;
  double stride;
};

std::vector<Cell> yoloxCells(cv::Size size) {
  std::vector<Cell> cells;
  for (const double stride : {8, 16, 32}) {
    for (int y = 0; y * stride < size.height; ++y) {
      for (int x = 0; x * stride < size.width; ++x) {
        cells.push_back({static_cast<double>(x), static_cast<double>(y), stride});
      }
    }
  }
  return cells;
}

cv::Mat maskOf(const cv::Mat& masks, int row, int label) {
  expect(masks.dims == 4 && row < masks.size[0] && label >= 0 && label < masks.size[1],
         "boxes and a mask for each box and class");
  const int height = masks.size[2];
  const int plane = row * masks.size[1] + label;
  return rowsOf(masks).rowRange(plane * height, (plane + 1) * height).clone();
}

}  // namespace

Detections decodeYolox(const std::vector<cv::Mat>& outputs, cv::Size size, float threshold) {
  const cv::Mat rows = rowsOf(outputs.at(0));
  const std::vector<Cell> cells = yoloxCells(size);
  expect(rows.rows == std::ssize(cells) && rows.cols > 5, "YOLOX's [1, cells, 5 + classes]");
  Detections found;
  for (int i = 0; i < rows.rows; ++i) {
    Detection detection = bestClass(rows.row(i), 5, rows.cols);
    detection.score *= rows.at<float>(i, 4);
    if (!(detection.score > threshold)) continue;
    const cv::Vec4d raw = boxIn(rows.row(i));
    const auto [x, y, stride] = cells[i];
    detection.box = aroundCentre({raw[0] + x, raw[1] + y, std::exp(raw[2]), std::exp(raw[3])},
                                 {stride, stride});
    found.push_back(detection);
  }
  return found;
}

Detections decodeYolov8(const std::vector<cv::Mat>& outputs, cv::Size /*size*/, float threshold) {
  const cv::Mat columns = rowsOf(outputs.at(0));
  expect(columns.rows > 4 && columns.rows < columns.cols, "YOLOv8's [1, 4 + classes, cells]");
  Detections found;
  addRows(columns.t(), 4, {1, 1}, threshold, found);
  return found;
}

Detections decodeDetr(const std::vector<cv::Mat>& outputs, cv::Size size, float threshold) {
  expect(outputs.size() >= 2, "DETR's logits and boxes");
  const cv::Mat logits = rowsOf(outputs[0]);
  const cv::Mat boxes = rowsOf(outputs[1]);
  expect(logits.cols > 1 && boxes.size() == cv::Size(4, logits.rows), "DETR's logits and boxes");
  Detections found;
  for (int i = 0; i < logits.rows; ++i) {
    cv::Mat weights;
    cv::exp(logits.row(i) - bestClass(logits.row(i), 0, logits.cols).score, weights);
    // The last class is "no object".
    Detection detection = bestClass(weights / cv::sum(weights)[0], 0, logits.cols - 1);
    detection.box = aroundCentre(boxIn(boxes.row(i)), size);
    if (detection.score > threshold) found.push_back(detection);
  }
  return found;
}

Detections decodeRegion(const std::vector<cv::Mat>& outputs, cv::Size size, float threshold) {
  Detections found;
  for (const cv::Mat& output : outputs) {
    expect(lastSize(output) > 5, "Region's [boxes, 5 + classes]");
    addRows(rowsOf(output), 5, size, threshold, found);
  }
  return found;
}

Detections decodeDetectionOutput(const std::vector<cv::Mat>& outputs, cv::Size size,
                                 float threshold) {
  expect(lastSize(outputs.at(0)) == 7, "DetectionOutput's [1, 1, boxes, 7]");
  const cv::Mat rows = rowsOf(outputs[0]);
  Detections found;
  for (int i = 0; i < rows.rows; ++i) {
    const auto* row = rows.ptr<float>(i);
    if (!(row[2] > threshold)) continue;
    const auto corner = [&](int column) {
      return cv::Point2d(row[column] * size.width, row[column + 1] * size.height);
    };
    Detection detection{cvRound(row[1]), row[2], {corner(3), corner(5)}};
    if (outputs.size() > 1) detection.mask = maskOf(outputs[1], i, detection.label);
    found.push_back(detection);
  }
  return found;
}

Detections decodePixelDetectionOutput(const std::vector<cv::Mat>& outputs, cv::Size /*size*/,
                                      float threshold) {
  return decodeDetectionOutput(outputs, {1, 1}, threshold);
}

Detections suppress(const Detections& detections, float overlap) {
  std::map<int, Detections> byClass;
  for (const Detection& detection : detections) byClass[detection.label].push_back(detection);
  Detections kept;
  for (const auto& [label, candidates] : byClass) {
    std::vector<cv::Rect2d> boxes;
    std::vector<float> scores;
    for (const Detection& candidate : candidates) {
      boxes.push_back(candidate.box);
      scores.push_back(candidate.score);
    }
    std::vector<int> indices;
    saker::dnn::NMSBoxes(boxes, scores, 0, overlap, indices);
    for (const int index : indices) kept.push_back(candidates[index]);
  }
  return kept;
}

}  // namespace samples
