// The references of SelectBoxes and DrawMasks.
#include "graph/ops/select_boxes.hpp"

#include "parallel.hpp"
#include "reference/boxes.hpp"
#include "reference/reference.hpp"

namespace saker::cpu {
namespace {

using ops::SelectBoxes;

// `index` counts the boxes of all images.
Candidate bestClassOf(const Tensors& io, int64_t index) {
  const HostTensor& scores = io.inputs[SelectBoxes::kScores];
  const int64_t classes = scores.shape()[2];
  const auto row = scores.values<float>().subspan(index * classes, classes);
  Candidate best{.score = -INFINITY, .index = index};
  for (int64_t label = 0; label < classes; ++label) {
    if (row[label] > best.score) best = {row[label], label, index};
  }
  if (io.has(SelectBoxes::kObjectness)) {
    best.score *= io.inputs[SelectBoxes::kObjectness].values<float>()[index];
  }
  if (io.has(SelectBoxes::kClasses)) {
    const float given = io.inputs[SelectBoxes::kClasses].values<float>()[index];
    best.label = static_cast<int64_t>(BoxChoice::limited(given, 0, BoxChoice::kLastClass));
  }
  return best;
}

Box placedBox(const SelectBoxes& op, const Tensors& io, const BoxChoice& choice, int64_t index) {
  const HostTensor& boxes = io.inputs[SelectBoxes::kBoxes];
  float box[4];
  std::copy_n(&boxes.values<float>()[4 * index], 4, box);
  if (op.coding == BoxCoding::Cells) {
    SelectBoxes::cellsOf(io.input(SelectBoxes::kInputSize))
        .decode(static_cast<int32_t>(index % boxes.shape()[1]), box);
  }
  choice.place(op.coding, box);
  return {box[0], box[1], box[2], box[3]};
}

Candidates suppressUpright(Candidates sorted, const BoxChoice& choice, size_t limit) {
  for (Candidate& candidate : sorted) {
    const float x = choice.shiftOf(static_cast<int32_t>(candidate.label), 0);
    const float y = choice.shiftOf(static_cast<int32_t>(candidate.label), 1);
    const Box& box = candidate.box;
    candidate.box = {box.x1 + x, box.y1 + y, box.x2 + x, box.y2 + y};
  }
  return suppress(sorted, choice.mostOverlap, 0, limit);
}

Candidates suppressTurned(const Candidates& sorted, std::span<const float> angles,
                          const BoxChoice& choice, size_t limit) {
  Candidates kept;
  std::vector<std::pair<int64_t, TurnedBox>> earlier;
  for (const Candidate& candidate : sorted) {
    if (kept.size() == limit) break;
    const auto [x1, y1, x2, y2] = candidate.box;
    const TurnedBox turned = TurnedBox::of(x1, y1, x2, y2, angles[candidate.index]);
    const auto covers = [&](const std::pair<int64_t, TurnedBox>& other) {
      return (choice.acrossClasses != 0 || other.first == candidate.label) &&
             other.second.overlap(turned) > choice.mostOverlap;
    };
    if (std::ranges::none_of(earlier, covers)) kept.push_back(candidate);
    earlier.emplace_back(candidate.label, turned);
  }
  return kept;
}

void selectBoxes(const SelectBoxes& op, const Tensors& io) {
  const auto& choice = *static_cast<const BoxChoice*>(io.inputs[SelectBoxes::kChoice].data());
  const int64_t count = io.inputs[SelectBoxes::kBoxes].shape()[1];
  const size_t limit = io.output().shape()[1];
  const auto rows = io.output().values<float>();
  std::ranges::fill(rows, -1.0F);
  for (int64_t image = 0; image < io.output().shape()[0]; ++image) {
    Candidates candidates;
    for (int64_t index = image * count; index < (image + 1) * count; ++index) {
      Candidate candidate = bestClassOf(io, index);
      if (!(candidate.score >= choice.leastScore)) continue;
      candidate.box = placedBox(op, io, choice, index);
      candidates.push_back(candidate);
    }
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
    if (choice.mostOverlap < 1) {
      candidates = io.has(SelectBoxes::kAngles)
                       ? suppressTurned(candidates, io.inputs[SelectBoxes::kAngles].values<float>(),
                                        choice, limit)
                       : suppressUpright(std::move(candidates), choice, limit);
    }
    candidates.resize(std::min(candidates.size(), limit));
    float* out = &rows[image * limit * SelectBoxes::kColumns];
    for (const Candidate& kept : candidates) {
      *out++ = static_cast<float>(kept.index % count);
      *out++ = static_cast<float>(kept.label);
      *out++ = kept.score;
      out = placedBox(op, io, choice, kept.index).writeTo(out);
    }
  }
}

void drawMasks(const ops::DrawMasks& /*op*/, const Tensors& io) {
  constexpr int64_t kCostOfWord = 256;
  const MaskSources sources = MaskSources::of(io.inputs[0].data(), io.inputs[0].shape().data(),
                                              io.inputs[1].data(), io.inputs[1].shape().data());
  const auto words = io.output().values<int32_t>();
  parallelFor(std::ssize(words), kCostOfWord, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      words[i] = static_cast<int32_t>(sources.wordAt(static_cast<int32_t>(i)));
    }
  });
}

}  // namespace

void addSelectBoxesReference(ReferenceTable& table) {
  table.add(selectBoxes);
  table.add(drawMasks);
}

}  // namespace saker::cpu
