// Tuning results by the hashes of their keys.
#include "runtime/tuning_record.hpp"

#include <cstdint>

#include "core/letters.hpp"

namespace saker {
namespace {

constexpr size_t kHashDigits = 16;
constexpr size_t kMostEntries = 32768;

}  // namespace

// FNV-1a.
std::string stableHash(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  std::string digits(kHashDigits, '0');
  for (char& digit : digits) {
    digit = "0123456789abcdef"[hash >> 60];
    hash <<= 4;
  }
  return digits;
}

TuningRecord::Words TuningRecord::find(std::string_view key) const {
  const std::string hash = stableHash(key);
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(hash);
  return found != entries_.end() ? found->second : Words();
}

void TuningRecord::store(std::string_view key, Words words) {
  put(stableHash(key), std::move(words));
}

void TuningRecord::put(std::string hash, Words words) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= kMostEntries && !entries_.contains(hash)) return;
  entries_[std::move(hash)] = std::move(words);
}

std::string TuningRecord::bytes() const {
  const std::lock_guard lock(mutex_);
  std::string lines;
  for (const auto& [hash, words] : entries_) {
    lines += hash;
    for (const std::string& word : words) lines += '\t' + word;
    lines += '\n';
  }
  return lines;
}

void TuningRecord::read(std::string_view bytes) {
  while (!bytes.empty()) {
    std::string_view line = takeUntil(bytes, '\n');
    const std::string_view hash = takeUntil(line, '\t');
    Words words;
    while (!line.empty()) words.emplace_back(takeUntil(line, '\t'));
    if (hash.size() == kHashDigits && !words.empty()) put(std::string(hash), std::move(words));
  }
}

}  // namespace saker
