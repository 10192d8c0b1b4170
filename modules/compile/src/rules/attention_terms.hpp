// What is added to attention's scores, in the forms that the op takes.
#pragma once

#include "rewrite.hpp"

namespace saker::rules {

// `value` is broadcast to `scores`, which is any shape of the scores in their order.
struct ScoreTerm {
  ValueId value;
  Shape scores;
};

struct AttentionTerms {
  Shape batch;                                     // images and heads
  Values inputs = {kNoValue, kNoValue, kNoValue};  // the op's, from its mask on
};

// `scores` is the shape that the first product gives. Nothing if the terms have no such form.
std::optional<AttentionTerms> attentionTermsOf(Rewrite& at, std::vector<ScoreTerm> terms,
                                               const Shape& scores);

}  // namespace saker::rules
