// A softmax between two layers that mix the heads of attention.
#include "kernels/talking_heads.hpp"

#include <algorithm>

#include "graph/ops/linear.hpp"
#include "primitives/own_kernel.hpp"
#include "primitives/regions.hpp"

namespace saker::cuda {
namespace {

kernels::HeadMixing headMixingOf(const Step& product) {
  kernels::HeadMixing mixing;
  const HostTensor weights = product.constant(ops::kWeights);
  const int64_t heads = weights.shape()[0];
  for (int64_t from = 0; from < heads; ++from) {
    std::ranges::copy(weights.values<const float>().subspan(from * heads, heads),
                      mixing.weights[from]);
  }
  if (const HostTensor bias = product.constant(ops::kBias)) {
    std::ranges::copy(bias.values<const float>(), mixing.bias);
  }
  return mixing;
}

}  // namespace

Candidates talkingHeadsCandidates(const Preparation& preparation, const Body& body) {
  const auto in = inputView(preparation.step, 0);
  const auto out = outputView(preparation.step);
  if (in.sizes[2] > kernels::kMostTalkingKeys || in.sizes[3] > kernels::kMostTalkingHeads)
    return {};
  const auto run = [in, out, before = headMixingOf(body->front()),
                    after = headMixingOf(body->back())](const Call& call) {
    return kernels::talkingSoftmax(call.gpu, call.stream, before, after, in.at(call.input(0)),
                                   out.at(call.output()));
  };
  return ownKernel(preparation, "talking_softmax", run);
}

}  // namespace saker::cuda
