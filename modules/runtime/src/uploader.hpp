// Sends pageable memory to the GPU through pinned memory, faster than the driver does.
#pragma once

#include "copy_team.hpp"
#include "device_resources.hpp"

namespace saker {

class Uploader {
 public:
  // Queues a copy from the host on the main stream.
  void send(DeviceResources& resources, void* destination, const void* source, size_t bytes);
  // To be called once the stream has done those copies.
  void rewind() { used_ = 0; }

  int mode = uploadSwitch("SAKER_X_MODE", 0);

 private:
  std::shared_ptr<CopyTeam> team_;
  GrowingMemory pinned_;
  size_t used_ = 0;
  size_t piece_ = static_cast<size_t>(uploadSwitch("SAKER_X_PIECE", 1024)) << 10;
};

}  // namespace saker
