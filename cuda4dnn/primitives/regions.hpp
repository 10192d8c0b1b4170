// The kernels of each pattern of fused region. Each function may offer none.
#pragma once

#include "primitive.hpp"

namespace saker::cuda {

// A region's steps. Candidates keep theirs alive.
using Body = std::shared_ptr<const std::vector<Step>>;

// The region's input that a part reads as its own `input`, if it has that.
std::optional<size_t> regionInputOf(const Step& region, size_t part, size_t input);

// Runs a kernel for each step of the body, with what lies between them in the workspace.
Kernel inTurn(const Preparation& preparation, const std::vector<Step>& body,
              std::vector<Kernel> kernels);

// matmul.cpp
Candidates normDenseCandidates(const Preparation& preparation, const Body& body);

// mlp.cpp
Candidates mlpCandidates(const Preparation& preparation, const Body& body);

// convolution_regions.cpp
Candidates convDepthwiseCandidates(const Preparation& preparation, const Body& body);
Candidates convPoolCandidates(const Preparation& preparation, const Body& body);
Candidates stemCandidates(const Preparation& preparation, const Body& body);
Candidates squeezeExciteCandidates(const Preparation& preparation, const Body& body);

// reduction.cpp
Candidates gatherNormCandidates(const Preparation& preparation, const Body& body);
Candidates groupNormActivationCandidates(const Preparation& preparation, const Body& body);
Candidates normQuantizeCandidates(const Preparation& preparation, const Body& body);
Candidates sumOfProductsCandidates(const Preparation& preparation, const Body& body);
Candidates expectationCandidates(const Preparation& preparation, const Body& body);

// attention.cpp
Candidates attentionQuantizeCandidates(const Preparation& preparation, const Body& body);

// sampling.cpp
Candidates sumOfSamplesCandidates(const Preparation& preparation, const Body& body);

// talking_heads.cpp
Candidates talkingHeadsCandidates(const Preparation& preparation, const Body& body);

// channel_attention.cpp
Candidates normAttentionCandidates(const Preparation& preparation, const Body& body);

}  // namespace saker::cuda
