// Sums the terms of attention into one mask, or finds those for the rows and columns of a grid.
#include "rules/attention_terms.hpp"

#include <algorithm>

#include "graph/ops/views.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

Shape alignedShapeOf(const Rewrite& at, const ScoreTerm& term) {
  Shape shape = at.shape(term.value);
  shape.insert(shape.begin(), term.scores.size() - shape.size(), 1);
  return shape;
}

bool keepsMatrices(const ScoreTerm& term, const Shape& scores) {
  return term.scores.size() >= 2 &&
         std::equal(scores.end() - 2, scores.end(), term.scores.end() - 2);
}

Shape imagesAndHeadsOf(const Shape& scores) {
  const int64_t heads = scores.size() > 2 ? scores.end()[-3] : 1;
  return {elementCount(scores, 0, rankOf(scores) - 2) / heads, heads};
}

// A term as large as the scores may itself be a sum of smaller ones.
std::vector<ScoreTerm> summandsOf(const Rewrite& at, const ScoreTerm& term) {
  ValueId value = term.value;
  if (elementCount(at.shape(value)) != elementCount(term.scores)) return {term};
  for (const Node* node = at.soleProducer(value); node != nullptr && isReshapeOp(node->op);
       node = at.soleProducer(value)) {
    value = node->inputs[0];
  }
  const Values parts = operandsOf(at, value, Function::Add);
  if (parts.empty() || at.usesOf(value) != 1 || !at.isStatic(value)) return {term};
  return {{parts[0], at.shape(value)}, {parts[1], at.shape(value)}};
}

// The term without its axis `dropped` from the end, if it varies along all the others.
ValueId gridTermOf(Rewrite& at, const ScoreTerm& term, int64_t keys, int dropped) {
  Shape wanted = term.scores;
  if (wanted.size() < 3 || wanted.back() * wanted.end()[-2] != keys) return kNoValue;
  wanted.end()[-dropped] = 1;
  if (alignedShapeOf(at, term) != wanted) return kNoValue;
  wanted.erase(wanted.end() - dropped);
  return at.reshapeTo(term.value, wanted);
}

std::optional<AttentionTerms> asGrid(Rewrite& at, const std::vector<ScoreTerm>& terms,
                                     const Shape& scores) {
  constexpr size_t kMostAxes = 7;
  if (terms.size() != 2 || terms[0].scores != terms[1].scores ||
      terms[0].scores.size() > kMostAxes || keepsMatrices(terms[0], scores)) {
    return {};
  }
  for (const size_t first : {0, 1}) {
    const ValueId rows = gridTermOf(at, terms[first], scores.back(), 1);
    const ValueId columns = gridTermOf(at, terms[1 - first], scores.back(), 2);
    if (rows != kNoValue && columns != kNoValue) {
      return AttentionTerms{imagesAndHeadsOf(scores), {kNoValue, rows, columns}};
    }
  }
  return {};
}

// As [matrices, Lq or 1, Lk or 1], with as few matrices as it takes before they repeat.
ValueId periodOf(Rewrite& at, const ScoreTerm& term) {
  const Shape own = alignedShapeOf(at, term);
  Shape filled = own;
  const auto first =
      std::find_if(own.begin(), own.end() - 2, [](int64_t size) { return size > 1; });
  std::copy(term.scores.begin() + (first - own.begin()), term.scores.end() - 2,
            filled.begin() + (first - own.begin()));
  return at.reshapeTo(at.add(ops::Expand{}, {term.value, at.ints(filled)}),
                      {elementCount(filled, 0, rankOf(filled) - 2), own.end()[-2], own.back()});
}

std::optional<AttentionTerms> asMask(Rewrite& at, const std::vector<ScoreTerm>& terms,
                                     const Shape& scores) {
  const auto keeps = [&](const ScoreTerm& term) { return keepsMatrices(term, scores); };
  if (!std::ranges::all_of(terms, keeps)) return {};
  // One mask decides how the batch axes are grouped, as it broadcasts over them.
  if (terms.size() == 1 && terms[0].scores.size() <= 4) {
    return AttentionTerms{imagesAndHeadsOf(terms[0].scores), {terms[0].value, kNoValue, kNoValue}};
  }
  ValueId sum = periodOf(at, terms[0]);
  for (size_t i = 1; i < terms.size(); ++i) {
    ValueId shorter = periodOf(at, terms[i]);
    if (at.shape(shorter)[0] > at.shape(sum)[0]) std::swap(shorter, sum);
    const Shape longer = at.shape(sum);
    const int64_t period = at.shape(shorter)[0];
    if (longer[0] % period != 0) return {};
    sum =
        at.apply(Function::Add,
                 {at.reshapeTo(sum, {longer[0] / period, period, longer[1], longer[2]}), shorter});
    sum = at.reshapeTo(sum, {longer[0], at.shape(sum)[2], at.shape(sum)[3]});
  }
  const Shape batch = imagesAndHeadsOf(scores);
  const Shape shape = at.shape(sum);
  const int64_t heads = shape[0] == 1 ? 1 : batch[1];
  if (shape[0] % heads != 0) return {};
  const ValueId mask = at.reshapeTo(sum, {shape[0] / heads, heads, shape[1], shape[2]});
  return AttentionTerms{batch, {mask, kNoValue, kNoValue}};
}

}  // namespace

std::optional<AttentionTerms> attentionTermsOf(Rewrite& at, std::vector<ScoreTerm> terms,
                                               const Shape& scores) {
  std::erase_if(
      terms, [&](const ScoreTerm& term) { return uniformValue(at.constantOf(term.value)) == 0.0; });
  if (terms.empty()) return AttentionTerms{imagesAndHeadsOf(scores)};
  auto grid = asGrid(at, terms.size() == 1 ? summandsOf(at, terms[0]) : terms, scores);
  return grid ? grid : asMask(at, terms, scores);
}

}  // namespace saker::rules
