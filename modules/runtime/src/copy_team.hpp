// Threads that share a copy into memory that a GPU is about to read, as one core is slower than the
// bus.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace saker {

class CopyTeam {
 public:
  using Turn = std::unique_lock<std::mutex>;
  static constexpr size_t kMostBytes = size_t{8} << 20;  // of one job

  // A copy under way, for the holder of the turn. `to` is aligned to a cache line.
  class Job {
   public:
    Job(CopyTeam& team, std::byte* to, const std::byte* from, size_t bytes);
    ~Job();
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;

    // Joins in until the first `bytes` are there.
    void await(size_t bytes);

   private:
    CopyTeam& team_;
    size_t done_ = 0;
  };

  // The process has one, for as long as anybody holds it. `helpers` counts if it is made now.
  static std::shared_ptr<CopyTeam> shared(int helpers);

  explicit CopyTeam(int helpers) : helperCount_(helpers) {}
  ~CopyTeam();
  CopyTeam(const CopyTeam&) = delete;
  CopyTeam& operator=(const CopyTeam&) = delete;

  // Empty if the team is busy, or would wake too late for a copy of this size.
  Turn takeTurn(size_t bytes);

 private:
  static constexpr size_t kChunkBytes = size_t{32} << 10;

  size_t chunks() const { return (bytes_ + kChunkBytes - 1) / kChunkBytes; }
  void wakeHelpers();
  // False if all have been taken.
  bool copyChunk();
  void help();

  std::mutex turn_;
  std::chrono::steady_clock::time_point lastAsked_;
  size_t helperCount_;
  std::vector<std::thread> helpers_;  // from the first turn on
  std::atomic<uint32_t> alarms_ = 0;
  std::atomic<bool> closing_ = false;

  // The job. The first three change only while no chunk is left or being copied.
  alignas(64) std::byte* to_ = nullptr;
  const std::byte* from_ = nullptr;
  size_t bytes_ = 0;
  std::atomic<size_t> chunksLeft_ = 0;
  alignas(64) std::array<std::atomic<bool>, kMostBytes / kChunkBytes> isCopied_{};
};

}  // namespace saker
