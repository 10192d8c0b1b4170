// What a backend chose by timing for one model, in a form that can be saved with it.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace saker {

// Sixteen hexadecimal digits, the same in every build.
std::string stableHash(std::string_view bytes);

// Lists of words by key. A backend puts all that a choice depends on into the key, such as the GPU
// and its libraries, and takes the words as advice: a record from elsewhere costs only time.
// Threads may share it.
class TuningRecord {
 public:
  using Words = std::vector<std::string>;  // without tabs or line ends

  // Empty for a key that is new.
  Words find(std::string_view key) const;
  // A record that is full takes no new keys.
  void store(std::string_view key, Words words);

  // A line for each entry: the key's hash, then the words, each after a tab.
  std::string bytes() const;
  // Adds the entries of what bytes() gave, and passes over anything else.
  void read(std::string_view bytes);

 private:
  void put(std::string hash, Words words);

  mutable std::mutex mutex_;
  std::map<std::string, Words> entries_;
};

}  // namespace saker
