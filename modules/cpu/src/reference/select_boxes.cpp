// The reference of SelectBoxes.
#include "graph/ops/select_boxes.hpp"

#include "reference/boxes.hpp"
#include "reference/reference.hpp"

namespace saker::cpu {
namespace {

using ops::SelectBoxes;

Candidate bestClassOf(const Tensors& io, int64_t index) {
  const HostTensor& scores = io.inputs[SelectBoxes::kScores];
  const int64_t classes = scores.shape()[1];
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

Box shiftedByClass(const BoxChoice& choice, const Candidate& candidate, float direction) {
  const float x = direction * choice.shiftOf(static_cast<int32_t>(candidate.label), 0);
  const float y = direction * choice.shiftOf(static_cast<int32_t>(candidate.label), 1);
  const Box& box = candidate.box;
  return {box.x1 + x, box.y1 + y, box.x2 + x, box.y2 + y};
}

void selectBoxes(const SelectBoxes& op, const Tensors& io) {
  const auto& choice = *static_cast<const BoxChoice*>(io.inputs[SelectBoxes::kChoice].data());
  const CellPyramid cells = SelectBoxes::cellsOf(io.input(SelectBoxes::kInputSize));
  const HostTensor& boxes = io.inputs[SelectBoxes::kBoxes];
  Candidates candidates;
  for (int64_t index = 0; index < boxes.shape()[0]; ++index) {
    Candidate candidate = bestClassOf(io, index);
    if (!(candidate.score >= choice.leastScore)) continue;
    float box[4];
    std::copy_n(&boxes.values<float>()[4 * index], 4, box);
    if (op.coding == BoxCoding::Cells) cells.decode(static_cast<int32_t>(index), box);
    choice.place(op.coding, box);
    candidate.box = {box[0], box[1], box[2], box[3]};
    candidate.box = shiftedByClass(choice, candidate, 1);
    candidates.push_back(candidate);
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);

  const auto rows = io.output().values<float>();
  const size_t limit = io.output().shape()[0];
  if (choice.mostOverlap < 1) candidates = suppress(candidates, choice.mostOverlap, 0, limit);
  candidates.resize(std::min(candidates.size(), limit));
  std::ranges::fill(rows, -1.0F);
  float* out = rows.data();
  for (const Candidate& kept : candidates) {
    *out++ = static_cast<float>(kept.index);
    *out++ = static_cast<float>(kept.label);
    *out++ = kept.score;
    out = shiftedByClass(choice, kept, -1).writeTo(out);
  }
}

}  // namespace

void addSelectBoxesReference(ReferenceTable& table) { table.add(selectBoxes); }

}  // namespace saker::cpu
