// The factory of each op's candidates. table.cpp gives each its op.
#pragma once

#include "primitive.hpp"

namespace saker::cuda {

using Factory = Candidates (*)(const Preparation& preparation);

// Null for an op that has none.
Factory findFactory(std::string_view op);

Candidates argReduceCandidates(const Preparation& preparation);
Candidates attentionCandidates(const Preparation& preparation);
Candidates convolutionCandidates(const Preparation& preparation);
Candidates copyCandidates(const Preparation& preparation);
Candidates cropAndResizeCandidates(const Preparation& preparation);
Candidates cumulativeCandidates(const Preparation& preparation);
Candidates customCandidates(const Preparation& preparation);
Candidates detectionOutputCandidates(const Preparation& preparation);
Candidates elementwiseCandidates(const Preparation& preparation);
Candidates gatherCandidates(const Preparation& preparation);
Candidates gridSampleCandidates(const Preparation& preparation);
Candidates groupNormCandidates(const Preparation& preparation);
Candidates layerNormCandidates(const Preparation& preparation);
Candidates lrnCandidates(const Preparation& preparation);
Candidates nonZeroCandidates(const Preparation& preparation);
Candidates padCandidates(const Preparation& preparation);
Candidates pasteMasksCandidates(const Preparation& preparation);
Candidates poolCandidates(const Preparation& preparation);
Candidates poolIndicesCandidates(const Preparation& preparation);
Candidates productCandidates(const Preparation& preparation);
Candidates pyramidRoiAlignCandidates(const Preparation& preparation);
Candidates quantizeCandidates(const Preparation& preparation);
Candidates quantizedConvolutionCandidates(const Preparation& preparation);
Candidates rangeCandidates(const Preparation& preparation);
Candidates recurrentCandidates(const Preparation& preparation);
Candidates reduceCandidates(const Preparation& preparation);
Candidates regionCandidates(const Preparation& preparation);
Candidates resizeCandidates(const Preparation& preparation);
Candidates roiAlignCandidates(const Preparation& preparation);
Candidates roiPoolingCandidates(const Preparation& preparation);
Candidates scatterCandidates(const Preparation& preparation);
Candidates selectBoxesCandidates(const Preparation& preparation);
Candidates softmaxCandidates(const Preparation& preparation);
Candidates suppressionCandidates(const Preparation& preparation);
Candidates topKCandidates(const Preparation& preparation);

}  // namespace saker::cuda
