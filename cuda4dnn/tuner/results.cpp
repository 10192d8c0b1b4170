// What tuning found. On disk, a list has one name per line.
#include "tuner/results.hpp"

#include <sstream>

namespace saker::cuda {

Names TuningResults::find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (disk_ == nullptr) return {};
  Names names;
  std::istringstream lines(disk_->find(setting_ + key).value_or(""));
  for (std::string name; std::getline(lines, name);) names.push_back(name);
  if (!names.empty()) known_[key] = names;
  return names;
}

void TuningResults::store(const std::string& key, Names names) {
  std::string lines;
  for (const std::string& name : names) lines += name + '\n';
  if (disk_ != nullptr) disk_->store(setting_ + key, lines);
  const std::lock_guard lock(mutex_);
  known_[key] = std::move(names);
}

}  // namespace saker::cuda
