// The GPU fetches one piece while the host copies the next. One thread alone does no better than
// the driver.
#include "uploader.hpp"

#include <algorithm>
#include <bit>

#include "copy_team.hpp"
#include "runtime/thread_limit.hpp"

namespace saker {
namespace {

constexpr size_t kFewestBytesToShare = size_t{128} << 10;
constexpr size_t kPieceBytes = size_t{320} << 10;  // more transfers cost more than they hide
constexpr int kThreadsPerHelper = 3;
constexpr int kMostHelpers = 5;  // these fill the bus

}  // namespace

CopyTeam& Uploader::team() {
  if (!team_) {
    const auto* limit = dynamic_cast<const ThreadLimit*>(&cpu_);
    const int threads = limit != nullptr ? limit->allowedThreads() : 1;
    team_ = CopyTeam::shared(std::min(threads / kThreadsPerHelper, kMostHelpers));
  }
  return *team_;
}

std::byte* Uploader::takePinned(size_t bytes) {
  const size_t end = used_ + bytes;
  if (end > capacity_) {
    stream_.wait();
    recycle();
    if (const size_t wanted = std::min(std::bit_ceil(end), CopyTeam::kMostBytes);
        wanted > capacity_) {
      pinned_ = gpu_.allocateHost(wanted);
      capacity_ = wanted;
    }
  }
  std::byte* taken = static_cast<std::byte*>(pinned_.get()) + used_;
  used_ += roundUp(static_cast<int64_t>(bytes), kBufferAlignment);
  return taken;
}

void Uploader::send(void* destination, const void* source, size_t bytes) {
  const bool isForDriver = bytes < kFewestBytesToShare || gpu_.reaches(source);
  const CopyTeam::Turn turn = isForDriver ? CopyTeam::Turn() : team().takeTurn(bytes);
  if (!turn) return stream_.copy(destination, source, bytes);
  for (size_t start = 0; start < bytes; start += CopyTeam::kMostBytes) {
    const size_t length = std::min(bytes - start, CopyTeam::kMostBytes);
    std::byte* pinned = takePinned(length);
    CopyTeam::Job job(*team_, pinned, static_cast<const std::byte*>(source) + start, length);
    for (size_t sent = 0; sent < length; sent += kPieceBytes) {
      const size_t piece = std::min(length - sent, kPieceBytes);
      job.await(sent + piece);
      stream_.copy(static_cast<std::byte*>(destination) + start + sent, pinned + sent, piece);
    }
  }
}

}  // namespace saker
