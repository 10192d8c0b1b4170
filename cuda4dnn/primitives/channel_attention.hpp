// Attention whose queries and keys are a head's channels.
#pragma once

#include "primitive.hpp"

namespace saker::cuda {

// For a step of Attention. None unless its rows are few and lie side by side.
Candidates channelAttentionCandidates(const Preparation& preparation);

}  // namespace saker::cuda
