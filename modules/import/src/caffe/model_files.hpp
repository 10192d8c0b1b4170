// Reads Caffe's .prototxt and .caffemodel files.
#pragma once

#include <map>

#include "graph/tensor.hpp"
#include "layers/settings.hpp"

namespace saker::caffe {

// Needs no schema, so the fields of every fork of Caffe pass.
Settings readPrototxt(std::string_view bytes);

// Float32 tensors, by the name of their layer.
using Blobs = std::map<std::string, std::vector<Tensor>>;
Blobs readBlobs(std::string_view bytes);

}  // namespace saker::caffe
