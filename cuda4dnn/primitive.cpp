// Hands the graph's layouts to kernels.
#include "primitive.hpp"

#include <algorithm>

namespace saker::cuda {

static_assert(static_cast<int>(kernels::ElementType::BFloat16) ==
              static_cast<int>(DType::BFloat16));

kernels::TensorView viewOf(const Layout& layout) {
  require(layout.rank() <= kernels::kMaxRank, "expected at most ", kernels::kMaxRank,
          " axes on the GPU, found the shape ", layout.shape);
  kernels::TensorView view;
  view.type = static_cast<kernels::ElementType>(layout.type);
  view.rank = layout.rank();
  std::ranges::copy(layout.shape, view.sizes);
  std::ranges::copy(layout.strides, view.strides);
  return view;
}

}  // namespace saker::cuda
