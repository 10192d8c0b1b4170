// Sends pageable memory to the GPU through pinned memory, faster than the driver does.
#pragma once

#include "runtime/backend.hpp"

namespace saker {

class CopyTeam;

class Uploader {
 public:
  // All must outlive it, and `stream` is the GPU's.
  Uploader(const Backend& cpu, Backend& gpu, Stream& stream)
      : cpu_(cpu), gpu_(gpu), stream_(stream) {}

  // As Stream::copy, from any memory of the host's.
  void send(void* destination, const void* source, size_t bytes);
  // To be called when the stream is idle.
  void recycle() { used_ = 0; }

 private:
  CopyTeam& team();
  std::byte* takePinned(size_t bytes);

  const Backend& cpu_;
  Backend& gpu_;
  Stream& stream_;
  std::shared_ptr<CopyTeam> team_;
  Memory pinned_;
  size_t capacity_ = 0;
  size_t used_ = 0;  // by copies that may be under way
};

}  // namespace saker
