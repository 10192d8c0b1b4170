// Reads Darknet's .cfg and .weights files.
#pragma once

#include "core/host_tensor.hpp"
#include "layers/settings.hpp"

namespace saker::darknet {

struct Section {
  std::string type;
  int line = 0;
  Settings settings;
};

// The first section is [net].
std::vector<Section> readConfig(std::string_view bytes);

// The file has no names or sizes, only the numbers of one layer after another.
class WeightReader {
 public:
  // A model whose layers have no weights needs no bytes.
  explicit WeightReader(std::string_view bytes);
  HostTensor next(const Shape& shape);
  void requireEnd() const;

 private:
  bool hasFile_;
  std::string_view rest_;
};

}  // namespace saker::darknet
