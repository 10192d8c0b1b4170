// A layer's named values, as Caffe's, Darknet's and TensorFlow's files give them.
#pragma once

#include <memory>

#include "graph/custom_layer.hpp"

namespace saker {

// A key may repeat. Those that ask for one value fail on several, and on none unless they are given
// a fallback. The locale has no effect.
class Settings {
 public:
  Settings() = default;
  explicit Settings(const std::vector<LayerSetting>& lists);
  // A list for each key that is no group. The words true and false become 1 and 0.
  std::vector<LayerSetting> lists() const;

  void add(std::string key, std::string word);  // which may spell a number
  void add(std::string key, double number);
  void add(std::string key, Settings group);
  void remove(std::string_view key);
  // The values of the groups whose keys end so, and of such groups inside them.
  Settings groupsMerged(std::string_view keySuffix) const;

  // About what a copy takes.
  size_t bytes() const;

  bool has(std::string_view key) const;
  std::string word(std::string_view key, std::optional<std::string_view> fallback = {}) const;
  float number(std::string_view key, std::optional<float> fallback = {}) const;
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  // An integer from 1 to INT32_MAX.
  int64_t count(std::string_view key, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view key, bool fallback = false) const;

  std::vector<std::string> words(std::string_view key) const;
  std::vector<float> numbers(std::string_view key) const;
  Ints integers(std::string_view key) const;
  std::vector<const Settings*> groups(std::string_view key) const;

  // For a key that has no effect in the case at hand.
  void ignore(std::string_view key) const { all(key); }
  // Fails on a key that nobody has asked this object or a copy of it for, and on such a key in a
  // group that was asked for. `harmless` are keys with no effect on the result, between spaces.
  void requireAllRead(std::string_view harmless) const;

 private:
  struct Entry {
    std::string key;
    std::string word;
    std::optional<double> number;
    std::shared_ptr<const Settings> group;
    std::shared_ptr<bool> isRead = std::make_shared<bool>(false);

    double asNumber() const;
    int64_t asInteger() const;
  };

  std::vector<const Entry*> all(std::string_view key) const;
  const Entry* single(std::string_view key, bool optional) const;

  std::vector<Entry> entries_;
};

// Collects the kinds of layer that an importer lacks, to name them all in one error.
class UnsupportedLayers {
 public:
  void add(const std::string& type, const std::string& where);
  void failIfAny(std::string_view noun) const;

 private:
  std::vector<std::string> types_;
  std::string list_;
};

}  // namespace saker
