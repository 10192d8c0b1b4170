// Mutations that keep a file parsable. Most of libFuzzer's own break a length or a brace, and end
// in the parser.
#pragma once

#include "fuzz/readers.hpp"

namespace saker::fuzz {

std::string mutated(std::string bytes, Encoding encoding, unsigned seed);

}  // namespace saker::fuzz
