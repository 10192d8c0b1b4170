// Nodes that a user's layer computes.
#pragma once

#include "onnx/call.hpp"

namespace saker::onnx {

// The registered type that takes over the node: "domain.Op", or else "Op". Empty if there is none.
std::string customTypeOf(const FileNode& node);

// Attributes become parameters; tensors among them and constant inputs become blobs.
Results convertCustomNode(const FileNode& node, const Call& call, const std::string& layerName,
                          ImportBuilder& builder);

}  // namespace saker::onnx
