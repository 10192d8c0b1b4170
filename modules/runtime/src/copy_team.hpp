// Threads that share a copy within the host's memory, as one core is slower than the bus to a GPU.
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
  static constexpr size_t kMostBytes = size_t{8} << 20;  // of one copy

  // A copy under way. It is the caller's own work if the team is busy, or asleep.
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
    std::unique_lock<std::mutex> turn_;
    std::byte* to_;
    const std::byte* from_;
    size_t bytes_;
    size_t done_ = 0;
  };

  // The process has one, for as long as anybody holds it.
  static std::shared_ptr<CopyTeam> shared();

  explicit CopyTeam(int helpers);
  ~CopyTeam();
  CopyTeam(const CopyTeam&) = delete;
  CopyTeam& operator=(const CopyTeam&) = delete;

 private:
  static constexpr size_t kChunkBytes = size_t{32} << 10;

  void post(std::byte* to, const std::byte* from, size_t bytes);
  // False if all have been taken.
  bool copyChunk();
  void help();

  std::mutex turn_;
  std::chrono::steady_clock::time_point lastPosted_;
  // These change only while no chunk is left or being copied.
  std::byte* to_ = nullptr;
  const std::byte* from_ = nullptr;
  size_t bytes_ = 0;

  alignas(64) std::atomic<size_t> chunksLeft_ = 0;
  alignas(64) std::array<std::atomic<bool>, kMostBytes / kChunkBytes> isCopied_{};
  std::atomic<uint32_t> alarms_ = 0;
  std::atomic<bool> closing_ = false;
  std::vector<std::thread> helpers_;
};

// TEMPORARY, for measuring.
int uploadSwitch(const char* name, int usual);

}  // namespace saker
