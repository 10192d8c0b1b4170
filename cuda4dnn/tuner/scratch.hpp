// Stand-ins for a step's operands, with their real strides and alignments, in one block of memory.
#pragma once

#include <map>

#include "runtime/backend.hpp"

namespace saker::cuda {

// How many elements a layout spans before its first one, and from that one on.
struct Extent {
  int64_t before = 0;
  int64_t from = 0;
};
Extent extentOf(const Layout& layout);

// Where everything lies in the block, in bytes. Guards lie before, between and after the regions.
struct ScratchMap {
  struct Region {
    size_t begin = 0;  // from the lowest element to the highest; empty for an operand of the host
    size_t end = 0;
    std::optional<size_t> first;  // the element whose indices are all 0
  };
  std::vector<Region> inputs;
  std::vector<Region> outputs;
  Region workspace;
  size_t bytes = 0;

  ScratchMap(const Step& step, size_t workspaceBytes);

  // Names the region that holds the byte or lies next to it, for messages.
  std::string describe(size_t byte) const;

 private:
  Region append(size_t bytesBefore, size_t bytesFrom, size_t alignment);
  Region append(const Operand& operand);
};

// Floats between -1 and 1 or bytes of any value, the same for one seed. Other types get zeros,
// which are valid indices.
HostTensor sampleValues(DType type, const Shape& shape, uint32_t seed);

// Fills device memory with such values, repeating a few thousand of them.
class SampleFiller {
 public:
  // It must outlive the copies that it queues.
  void fill(Stream& stream, std::byte* begin, size_t bytes, DType type);

 private:
  std::map<DType, HostTensor> samples_;
};

}  // namespace saker::cuda
