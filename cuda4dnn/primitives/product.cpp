// Matrix products of any layouts through cuBLASLt.
#include "primitives/product.hpp"

#include <algorithm>

namespace saker::cuda {
namespace {

// The layout as [batch, rows, columns]. Folding stacks all of its matrices into one tall one.
std::optional<Layout> asMatrices(const Layout& layout, bool fold) {
  const int rank = layout.rank();
  const int64_t batch = elementCount(layout.shape, 0, rank - 2);
  const int64_t rows = layout.shape[rank - 2];
  return layout.reshaped({fold ? 1 : batch, fold ? batch * rows : rows, layout.shape.back()});
}

bool walks(const Layout& layout, bool fold, bool (*isWalkable)(const Layout&)) {
  const std::optional<Layout> matrices = asMatrices(layout, fold);
  return matrices && isWalkable(*matrices);
}

bool repeatsOneMatrix(const Layout& layout) {
  for (int axis = 0; axis < layout.rank() - 2; ++axis) {
    if (layout.shape[axis] != 1 && layout.strides[axis] != 0) return false;
  }
  return true;
}

Place firstMatrix(const Place& place) {
  Shape sizes = place.layout.shape;
  std::fill(sizes.begin(), sizes.end() - 2, 1);
  return place.slice(Ints(sizes.size(), 0), sizes);
}

Place staged(Sequence& sequence, const Place& operand) {
  if (walks(operand.layout, false, isMatrix)) return operand;
  return sequence.copy(operand, Layout::dense(operand.layout.type, operand.layout.shape));
}

std::optional<LtProduct::Activation> ltActivationOf(std::optional<Function> function) {
  if (!function) return LtProduct::Activation::None;
  if (function == Function::Relu) return LtProduct::Activation::Relu;
  if (function == Function::GeluTanh) return LtProduct::Activation::GeluTanh;
  return std::nullopt;
}

bool ltCanDo(const Tail::Fusable& parts, const Place& output, DType operandType) {
  const DType type = output.layout.type;
  return ltActivationOf(parts.activation) && !parts.residualLast &&
         (type == operandType || type == DType::Float32) &&
         walks(output.layout, false, isRowMajor) &&
         (!parts.residual || walks(parts.residual->layout, false, isRowMajor));
}

bool addLt(Sequence& sequence, const Product& product, const Tail::Fusable& parts,
           const Place& output, size_t algorithm) {
  const Place left = staged(sequence, product.left);
  const bool fold = repeatsOneMatrix(product.right.layout) && walks(left.layout, true, isMatrix) &&
                    walks(output.layout, true, isRowMajor) &&
                    (!parts.residual || walks(parts.residual->layout, true, isRowMajor));
  const Place right = staged(sequence, fold ? firstMatrix(product.right) : product.right);
  const auto matrices = [&](const Place& place) {
    return Placement{asMatrices(place.layout, fold).value(), place.alignment};
  };
  LtProduct lt{.left = matrices(left),
               .right = matrices(right),
               .output = matrices(output),
               .bias = parts.bias.has_value(),
               .activation = ltActivationOf(parts.activation).value(),
               .scale = product.scale,
               .tf32 = product.precision == Precision::Tf32};
  std::vector<Place> inputs{left, right};
  if (parts.bias) inputs.push_back(*parts.bias);
  if (parts.residual) {
    lt.residual = matrices(*parts.residual);
    inputs.push_back(*parts.residual);
  }
  std::optional<Kernel> kernel = ltKernel(sequence.context(), lt, algorithm);
  if (kernel) sequence.add(std::move(*kernel), inputs, {output});
  return kernel.has_value();
}

}  // namespace

Shape Product::shape() const {
  Shape sizes = left.layout.shape;
  sizes.back() = right.layout.shape.back();
  return sizes;
}

std::optional<Place> addSums(Sequence& sequence, const Product& product, DType type,
                             size_t algorithm) {
  const Place sums = sequence.temporary(Layout::dense(type, product.shape()));
  return addLt(sequence, product, {}, sums, algorithm) ? std::optional(sums) : std::nullopt;
}

bool addProduct(Sequence& sequence, const Product& product, const Place& output, size_t algorithm) {
  const DType type = product.left.layout.type;
  if (ltCanDo({}, output, type)) return addLt(sequence, product, {}, output, algorithm);
  const std::optional<Place> sums = addSums(sequence, product, type, algorithm);
  if (sums) sequence.addCopy(*sums, output);
  return sums.has_value();
}

void offerProducts(Candidates& candidates, const Preparation& preparation, const Product& product,
                   const Tail& tail) {
  const std::optional<Tail::Fusable> parts = tail.fusable();
  const bool fuses = parts && ltCanDo(*parts, tail.output, product.left.layout.type);
  if (fuses) {
    offerSequences(candidates, preparation, "cublaslt", kMostLtAlgorithms,
                   [product, parts, output = tail.output](Sequence& sequence, size_t algorithm) {
                     return addLt(sequence, product, *parts, output, algorithm);
                   });
  }
  // An output that is to be float32 is not rounded to half on the way.
  const DType type =
      isStorageOnly(tail.output.layout.type) ? product.left.layout.type : DType::Float32;
  offerSequences(candidates, preparation, "cublaslt+elementwise", fuses ? 1 : kMostLtAlgorithms / 2,
                 [product, tail, type](Sequence& sequence, size_t algorithm) {
                   const std::optional<Place> sums = addSums(sequence, product, type, algorithm);
                   if (sums) tail.addTo(sequence, *sums);
                   return sums.has_value();
                 });
}

}  // namespace saker::cuda
