// Matrix products of any layouts through cuBLASLt, for each op that comes down to them.
#pragma once

#include "libraries/cublaslt.hpp"
#include "primitives/tail.hpp"

namespace saker::cuda {

// [..., M, K] times [..., K, N], with the same batch axes and stored type.
struct Product {
  Place left;
  Place right;
  Precision precision = Precision::Fp32;
  float scale = 1;

  Shape shape() const;
};

// Adds the bare product and gives its sums, a dense temporary. Nothing past the last algorithm.
std::optional<Place> addSums(Sequence& sequence, const Product& product, DType type,
                             size_t algorithm);

// Adds the bare product, and a copy if cuBLASLt cannot write `output`. False past the last
// algorithm.
bool addProduct(Sequence& sequence, const Product& product, const Place& output, size_t algorithm);

// cuBLASLt doing the tail too where it can, and leaving it to an elementwise kernel. The tail has
// the product's shape, and its bias runs along the columns.
void offerProducts(Candidates& candidates, const Preparation& preparation, const Product& product,
                   const Tail& tail);

}  // namespace saker::cuda
