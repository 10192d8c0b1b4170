// The GPU fetches one piece while the host copies the next.
#include "uploader.hpp"

#include <algorithm>
#include <bit>

namespace saker {
namespace {

// The driver puts as much into its queue of commands.
constexpr size_t kMostBytesForDriver = size_t{64} << 10;

}  // namespace

void Uploader::send(DeviceResources& resources, void* destination, const void* source,
                    size_t bytes) {
  Stream& stream = resources.mainStream();
  if (mode == 0 || bytes <= kMostBytesForDriver || resources.gpuReaches(source)) {
    return stream.copy(destination, source, bytes);
  }
  if (!team_) team_ = CopyTeam::shared();
  auto* to = static_cast<std::byte*>(destination);
  const auto* from = static_cast<const std::byte*>(source);
  if (mode == 2) return CopyTeam::Job(*team_, to, from, bytes).await(bytes);
  for (size_t start = 0; start < bytes; start += CopyTeam::kMostBytes) {
    const size_t length = std::min(bytes - start, CopyTeam::kMostBytes);
    if (used_ + length > pinned_.bytes) {
      stream.wait();
      resources.reserve(pinned_, Device::Cpu,
                        std::min(std::bit_ceil(used_ + length), CopyTeam::kMostBytes));
      rewind();
    }
    std::byte* pinned = static_cast<std::byte*>(pinned_.memory.get()) + used_;
    used_ += roundUp(static_cast<int64_t>(length), kBufferAlignment);
    CopyTeam::Job job(*team_, pinned, from + start, length);
    for (size_t sent = 0; sent < length; sent += piece_) {
      const size_t piece = std::min(length - sent, piece_);
      job.await(sent + piece);
      stream.copy(to + start + sent, pinned + sent, piece);
    }
  }
}

}  // namespace saker
