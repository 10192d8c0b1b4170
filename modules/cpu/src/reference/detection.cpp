// References of the ops that make, decode and select boxes.
#include "graph/ops/detection.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "parallel.hpp"
#include "reference/boxes.hpp"
#include "reference/reference.hpp"

namespace saker::cpu {
namespace {

using ops::DetectionOutput;
using ops::Region;

Box placePrior(const ops::PriorBox& op, Box box, float imageHeight, float imageWidth) {
  box = op.normalized ? Box{box.x1 / imageWidth, box.y1 / imageHeight, box.x2 / imageWidth,
                            box.y2 / imageHeight}
                      : Box{box.x1, box.y1, box.x2 - 1, box.y2 - 1};
  return op.clip ? box.clipped(1, 1) : box;
}

void priorBox(const ops::PriorBox& op, const Tensors& io) {
  const Ints map = io.input(0).toInts();
  const Ints image = io.input(1).toInts();
  const auto imageHeight = static_cast<float>(image[0]);
  const auto imageWidth = static_cast<float>(image[1]);
  const float stepY = op.stepY > 0 ? op.stepY : imageHeight / static_cast<float>(map[0]);
  const float stepX = op.stepX > 0 ? op.stepX : imageWidth / static_cast<float>(map[1]);
  float* boxes = io.output().values<float>().data();
  float* variances = boxes + io.output().count() / 2;
  for (int64_t cell = 0; cell < map[0] * map[1]; ++cell) {
    const int64_t row = cell / map[1];
    const int64_t column = cell % map[1];
    for (size_t size = 0; size < op.widths.size(); ++size) {
      for (size_t offset = 0; offset < op.offsetsX.size(); ++offset) {
        const Box box = Box::around((static_cast<float>(column) + op.offsetsX[offset]) * stepX,
                                    (static_cast<float>(row) + op.offsetsY[offset]) * stepY,
                                    op.widths[size], op.heights[size]);
        boxes = placePrior(op, box, imageHeight, imageWidth).writeTo(boxes);
        variances = std::ranges::copy(op.variances, variances).out;
      }
    }
  }
}

// DetectionOutput's inputs, and its work on one class of one image.
class Detector {
 public:
  Detector(const DetectionOutput& op, const Tensors& io)
      : op_(op),
        deltas_(io.input(0).values<const float>().data()),
        scores_(io.input(1).values<const float>().data()),
        priors_(io.input(2).values<const float>().data()),
        priorCount_(elementCount(io.input(2).shape(), 2, io.input(2).rank()) / 4),
        extra_(op.normalized ? 0 : 1) {
    if (!op.clip || op.normalized) return;
    const auto size = io.input(3).values<const float>();
    bottom_ = std::trunc(size[0]) - 1;
    right_ = std::trunc(size[1]) - 1;
  }

  int64_t priorCount() const { return priorCount_; }

  Candidates detect(int64_t image, int64_t label) const {
    if (label == op_.backgroundClass) return {};
    Candidates candidates;
    for (int64_t prior = 0; prior < priorCount_; ++prior) {
      const float score = scores_[(image * priorCount_ + prior) * op_.classes + label];
      if (score > op_.scoreThreshold) candidates.push_back({score, label, prior});
    }
    keepBest(candidates, op_.topK > 0 ? static_cast<size_t>(op_.topK) : SIZE_MAX);
    for (Candidate& each : candidates) {
      const Box box = decode(each.index, deltasOf(image, each.index, label));
      each.box = op_.clip ? box.clipped(right_, bottom_) : box;
    }
    return suppress(candidates, op_.overlapThreshold, extra_, static_cast<size_t>(op_.keepTopK));
  }

 private:
  using Deltas = std::array<float, 4>;

  Deltas deltasOf(int64_t image, int64_t prior, int64_t label) const {
    const int64_t location =
        (image * priorCount_ + prior) * op_.locationsPerPrior() + (op_.shareLocation ? 0 : label);
    Deltas deltas;
    for (int i = 0; i < 4; ++i) {
      deltas[i] = deltas_[4 * location + (op_.deltasYFirst ? i ^ 1 : i)];
      if (!op_.varianceInDeltas) deltas[i] *= priors_[4 * (priorCount_ + prior) + i];
    }
    return deltas;
  }

  Box decode(int64_t index, const Deltas& deltas) const {
    const float* prior = priors_ + 4 * index;
    if (op_.coding == DetectionOutput::Coding::Corner) {
      return {prior[0] + deltas[0], prior[1] + deltas[1], prior[2] + deltas[2],
              prior[3] + deltas[3]};
    }
    const float width = prior[2] - prior[0] + extra_;
    const float height = prior[3] - prior[1] + extra_;
    return Box::around(deltas[0] * width + (prior[0] + width / 2),
                       deltas[1] * height + (prior[1] + height / 2), std::exp(deltas[2]) * width,
                       std::exp(deltas[3]) * height);
  }

  const DetectionOutput& op_;
  const float* deltas_;
  const float* scores_;
  const float* priors_;
  int64_t priorCount_;
  float extra_;
  float right_ = 1;
  float bottom_ = 1;
};

void detectionOutput(const DetectionOutput& op, const Tensors& io) {
  const Detector detector(op, io);
  const auto rows = io.output().values<float>();
  float* row = rows.data();
  for (int64_t image = 0; image < io.input(0).shape()[0]; ++image) {
    std::vector<Candidates> byClass(static_cast<size_t>(op.classes));
    parallelFor(op.classes, 16 * detector.priorCount(), [&](int64_t begin, int64_t end) {
      for (int64_t label = begin; label < end; ++label) {
        byClass[label] = detector.detect(image, label);
      }
    });
    Candidates found;
    for (const Candidates& each : byClass) found.insert(found.end(), each.begin(), each.end());
    keepBest(found, static_cast<size_t>(op.keepTopK));
    for (const Candidate& each : found) {
      row[ops::kImageColumn] = static_cast<float>(image);
      row[ops::kClassColumn] = static_cast<float>(each.label);
      row[ops::kScoreColumn] = each.score;
      row = each.box.writeTo(row + ops::kBoxColumn);
    }
  }
  std::fill(row, rows.data() + rows.size(), 0.0F);
}

float squashed(const Region& op, float value) {
  return op.activated ? value : 1 / (1 + std::exp(-value));
}

// Turns a row's class channels into scores, in place.
void scoreClasses(const Region& op, float objectness, std::span<float> classes) {
  if (op.softmax) {
    const float largest = std::ranges::max(classes);
    float sum = 0;
    for (float& value : classes) sum += value = std::exp(value - largest);
    for (float& value : classes) value /= sum;
  }
  for (float& value : classes) {
    value = objectness * (op.softmax ? value : squashed(op, value));
    if (!(value > op.scoreThreshold && objectness >= op.minObjectness)) value = 0;
  }
}

void suppressClass(const Region& op, std::span<float> rows, int64_t label) {
  const auto scoreAt = [&](int64_t index) -> float& {
    return rows[index * op.columns() + Region::kFirstClassColumn + label];
  };
  Candidates candidates;
  for (int64_t index = 0; index < std::ssize(rows) / op.columns(); ++index) {
    if (scoreAt(index) == 0) continue;
    const float* row = &rows[index * op.columns()];
    candidates.push_back(
        {scoreAt(index), label, index, Box::around(row[0], row[1], row[2], row[3])});
    scoreAt(index) = 0;
  }
  keepBest(candidates, SIZE_MAX);
  for (const Candidate& kept : suppress(candidates, op.overlapThreshold, 0, SIZE_MAX)) {
    scoreAt(kept.index) = kept.score;
  }
}

void region(const Region& op, const Tensors& io) {
  const HostTensor data = io.input(0);
  const int64_t height = data.shape()[2];
  const int64_t width = data.shape()[3];
  const Ints reference = io.input(1).toInts();
  const auto rows = io.output().values<float>();
  // Channels last, the elements are in the output's order.
  copyElements(data.data(), data.layout(), rows.data(),
               Layout::channelsLast(DType::Float32, data.shape()));

  const auto center = [&](float value, int64_t cell, int64_t cells) {
    const float inCell = (squashed(op, value) - 0.5F) * op.centerScale + 0.5F;
    return (static_cast<float>(cell) + inCell) / static_cast<float>(cells);
  };
  const auto extent = [&](float value, float anchor, int64_t whole) {
    const float factor = op.activated ? 4 * value * value : std::exp(value);
    return factor * anchor / static_cast<float>(whole);
  };
  parallelFor(std::ssize(rows) / op.columns(), 16 * op.columns(), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const auto row = rows.subspan(index * op.columns(), op.columns());
      const int64_t anchor = index % op.anchorCount();
      const int64_t cell = index / op.anchorCount();
      row[0] = center(row[0], cell % width, width);
      row[1] = center(row[1], cell / width % height, height);
      row[2] = extent(row[2], op.anchors[2 * anchor], reference[1]);
      row[3] = extent(row[3], op.anchors[2 * anchor + 1], reference[0]);
      row[4] = squashed(op, row[4]);
      scoreClasses(op, row[4], row.subspan(Region::kFirstClassColumn));
    }
  });

  if (op.overlapThreshold <= 0) return;
  const int64_t perImage = elementCount(data.shape(), 1, 4);
  for (int64_t first = 0; first < std::ssize(rows); first += perImage) {
    for (int64_t label = 0; label < op.classes; ++label) {
      suppressClass(op, rows.subspan(first, perImage), label);
    }
  }
}

}  // namespace

void addDetectionReferences(ReferenceTable& table) {
  table.add(priorBox);
  table.add(detectionOutput);
  table.add(region);
}

}  // namespace saker::cpu
