// Takes what only training needs out of a TensorFlow graph. `order` has each node after its inputs.
#pragma once

#include "tensorflow/wiring.hpp"

namespace saker::tensorflow {

// A product of a value, a random mask and the inverse of the share that the mask keeps becomes an
// Identity of that value. Any other use of random numbers stays.
void bypassDropout(const Order& order, const Wiring& wiring);

// Turns settled Switch and Merge nodes into Identity, and drops the branches not taken. Gives the
// inputs that it took for flags of training.
NodeSet dropUntakenBranches(Order& order, const Wiring& wiring);

}  // namespace saker::tensorflow
