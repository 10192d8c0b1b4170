// The ops that engine files hold.
#pragma once

#include "codec.hpp"

namespace saker::engine_file {

struct StoredOp {
  std::string_view name;
  size_t leastOutputs;
  size_t mostOutputs;
  void (*write)(Writer& out, const Op& op);
  Op (*read)(Reader& in);
};

// Null if there is none of that name.
const StoredOp* findStoredOp(std::string_view name);

// Checks what shape rules take on trust from the importers. Inputs that are left out are null.
void checkStoredNode(const Op& op, std::span<const TensorInfo* const> inputs, size_t outputs);

}  // namespace saker::engine_file
