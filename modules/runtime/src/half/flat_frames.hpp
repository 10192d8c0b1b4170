// Frames of nearly one colour, such as a black one. Their pixels all round alike, so the errors add
// up where those of a photo cancel, and some trained networks magnify that tenfold.
#pragma once

#include "io_binding.hpp"

namespace saker {

class FlatFrameDetector {
 public:
  // Queues a look at the inputs that are images. It must have ended before the other calls.
  void sample(const Frame& frame);
  // Whether any image of the batch is flat.
  bool isFlat() const;
  // The inputs with black in place of each image: as zeros, and as the lowest value that was seen.
  // None if there are no images.
  std::vector<std::vector<Array>> blackFrames(std::span<const Array> inputs) const;

 private:
  std::span<const float> samplesOf(size_t input) const;

  GrowingMemory memory_;
  std::vector<size_t> ends_;  // of each input's samples
};

}  // namespace saker
