// Cuts the masks into patches of whole rows, which fill one run after another.
#include "decoders/masks.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "graph/ops/select_boxes.hpp"

namespace saker::tasks {
namespace {

// All of a run's words come back to the host, so there are several sizes. The last has room for a
// row of the widest image.
constexpr std::array<int64_t, 4> kRunWords{1 << 14, 1 << 16, 1 << 18, 1 << 20};
constexpr int64_t kPatchesInRun = 256;

std::string nameOfRun(size_t size) { return text("words ", size); }

int wordsInRow(const Mask& mask) {
  return static_cast<int>(ceilDiv(mask.area.width, MaskPatch::kWordBits));
}

MaskPatch patchOf(const MaskSource& source, const cv::Rect& area, int64_t firstWord) {
  MaskPatch patch{.firstWord = static_cast<float>(firstWord),
                  .size = {static_cast<float>(area.width), static_cast<float>(area.height)},
                  .firstMap = static_cast<float>(source.firstMap),
                  .threshold = source.threshold,
                  .bevel = static_cast<float>(source.grid.bevel)};
  const MaskGrid& grid = source.grid;
  for (int axis = 0; axis < 2; ++axis) {
    patch.start[axis] =
        static_cast<float>(grid.start[axis] + grid.step[axis] * (axis == 0 ? area.x : area.y));
    patch.step[axis] = static_cast<float>(grid.step[axis]);
    patch.least[axis] = static_cast<float>(grid.least[axis]);
    patch.most[axis] = static_cast<float>(grid.most[axis]);
  }
  return patch;
}

// Into how many a cell's side must be cut for the image to begin and end between two of them. It is
// 1 for cells that are no squares of whole pixels.
int partsOfCell(const Placement& placement, const Shape& maps) {
  const cv::Size cells(static_cast<int>(maps.back()), static_cast<int>(maps[maps.size() - 2]));
  const int stride = placement.blob.width / cells.width;
  if (cells * stride != placement.blob) return 1;
  const auto& [x, y, width, height] = placement.area;
  return stride / std::gcd(stride, std::gcd(std::gcd(x, y), std::gcd(width, height)));
}

}  // namespace

MaskGrid MaskGrid::overBox(const cv::Rect2d& box, const Shape& maps) {
  const cv::Vec2d cells(static_cast<double>(maps.back()),
                        static_cast<double>(maps[maps.size() - 2]));
  const cv::Vec2d step(cells[0] / box.width, cells[1] / box.height);
  return {{(0.5 - box.x) * step[0] - 0.5, (0.5 - box.y) * step[1] - 0.5},
          step,
          {},
          cells - cv::Vec2d(1, 1)};
}

// A letterbox's border says nothing of the image, and is cut off the maps. Where it ends within a
// cell, they are enlarged first, which gives the masks that Ultralytics does.
MaskGrid MaskGrid::overBlob(const Placement& placement, const Shape& maps) {
  MaskGrid grid =
      overBox({placement.toImage({}), placement.toImage(cv::Point(placement.blob))}, maps);
  const cv::Vec2d first(placement.area.x, placement.area.y);
  const cv::Vec2d end(placement.area.br().x, placement.area.br().y);
  const cv::Vec2d pixels(placement.blob.width, placement.blob.height);
  const int parts = partsOfCell(placement, maps);
  if (parts % 2 == 0) grid.bevel = 0.5 / parts;
  for (int axis = 0; axis < 2; ++axis) {
    const double count = (grid.most[axis] + 1) * parts;
    grid.least[axis] = (std::floor(first[axis] * count / pixels[axis]) + 0.5) / parts - 0.5;
    grid.most[axis] = (std::ceil(end[axis] * count / pixels[axis]) - 0.5) / parts - 0.5;
  }
  return grid;
}

std::shared_ptr<const Graph> makeMaskGraph() {
  auto graph = std::make_shared<Graph>();
  Builder build(*graph);
  const ValueId maps = build.addInput("maps", DType::Float32, Shape(3, kUnknown));
  const ValueId patches = build.addInput("patches", DType::Float32, Shape(2, kUnknown));
  build.beginLayer("masks", "DrawMasks");
  for (size_t size = 0; size < kRunWords.size(); ++size) {
    build.nameTensor(nameOfRun(size), build.add(ops::DrawMasks{kRunWords[size]}, {maps, patches}));
    build.addOutput(nameOfRun(size));
  }
  return graph;
}

void MaskQueue::add(Prediction& prediction, const cv::Rect2f& box, const MaskSource& source) {
  const auto ceiling = [](cv::Point2f point) {
    return cv::Point(cvCeil(point.x), cvCeil(point.y));
  };
  Mask& mask = prediction.objects.back().mask;
  mask.area = cv::Rect(ceiling(box.tl()), ceiling(box.br())) & cv::Rect({}, prediction.imageSize);
  if (mask.area.empty()) return;
  mask.bits.create(mask.area.height, wordsInRow(mask) * MaskPatch::kWordBits / 8, CV_8U);
  waiting_.push_back({&prediction, prediction.objects.size() - 1, source});
}

void MaskQueue::draw(ContextImpl& context, Array maps) {
  if (waiting_.empty()) return;
  const size_t rank = maps.shape.size();
  maps.shape = {elementCount(maps.shape, 0, static_cast<int>(rank) - 2), maps.shape[rank - 2],
                maps.shape[rank - 1]};
  const int64_t width = MaskPatch::kFloats + std::ssize(waiting_[0].source.coefficients);
  if (!patches_.memory)
    patches_ = context.allocate(DType::Float32, {kPatchesInRun, width}, Device::Cpu);
  auto* table = static_cast<float*>(patches_.memory.get());

  std::vector<cv::Mat> filled;  // the rows of each patch
  int64_t words = 0;
  const auto run = [&] {
    for (int64_t i = std::ssize(filled); i < kPatchesInRun; ++i) {
      const MaskPatch unused{.firstWord = static_cast<float>(kRunWords.back())};
      std::fill_n(table + i * width, width, 0.0F);
      std::memcpy(table + i * width, &unused, sizeof(unused));
    }
    const size_t size = std::ranges::lower_bound(kRunWords, words) - kRunWords.begin();
    context.run(std::array{maps, patches_}, {nameOfRun(size)}, Device::Cpu, words_[size]);
    const auto* bytes = static_cast<const uint8_t*>(words_[size][0].memory.get());
    for (const cv::Mat& rows : filled) {
      std::memcpy(rows.data, bytes, rows.total());
      bytes += rows.total();
    }
    filled.clear();
    words = 0;
  };
  for (const auto& [prediction, object, source] : waiting_) {
    const Mask& mask = prediction->objects[object].mask;
    for (int row = 0; row < mask.area.height;) {
      const auto rows = static_cast<int>(
          std::min<int64_t>((kRunWords.back() - words) / wordsInRow(mask), mask.area.height - row));
      if (rows == 0 || std::ssize(filled) == kPatchesInRun) {
        run();
        continue;
      }
      const MaskPatch patch =
          patchOf(source, {mask.area.x, mask.area.y + row, mask.area.width, rows}, words);
      float* entry = table + std::ssize(filled) * width;
      std::memcpy(entry, &patch, sizeof(patch));
      std::ranges::copy(source.coefficients, entry + MaskPatch::kFloats);
      filled.push_back(mask.bits.rowRange(row, row + rows));
      words += int64_t{rows} * wordsInRow(mask);
      row += rows;
    }
  }
  run();
  waiting_.clear();
}

}  // namespace saker::tasks
