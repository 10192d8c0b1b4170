// Reads Caffe's .prototxt and .caffemodel files.
#pragma once

#include <deque>
#include <map>

#include "core/host_tensor.hpp"
#include "layers/settings.hpp"

namespace saker::caffe {

// Needs no schema, so a custom layer gets the fields of any fork of Caffe.
Settings readPrototxt(std::string_view bytes);

// Float32 tensors, by the name of their layer: a list for each layer of that name that has any.
using Blobs = std::map<std::string, std::deque<std::vector<HostTensor>>>;
Blobs readBlobs(std::string_view bytes);

}  // namespace saker::caffe
