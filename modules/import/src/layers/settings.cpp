// Reads a layer's named values.
#include "layers/settings.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace saker {
namespace {

std::optional<double> parseNumber(std::string_view word) {
  if (word.starts_with('+')) word.remove_prefix(1);
  double number = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, number);
  const std::string_view rest(stop, end);
  if (error != std::errc() || !(rest.empty() || rest == "f")) return std::nullopt;
  return number;
}

}  // namespace

double Settings::Entry::asNumber() const {
  require(number.has_value(), "expected a number for '", key, "', found '", word, "'");
  return *number;
}

int64_t Settings::Entry::asInteger() const {
  const double value = asNumber();
  require(value == std::trunc(value) && std::abs(value) < 0x1p53, "expected a whole number for '",
          key, "', found ", value);
  return static_cast<int64_t>(value);
}

Settings::Settings(const std::vector<LayerSetting>& lists) {
  for (const auto& [key, integers, reals, words] : lists) {
    for (const int64_t integer : integers) add(key, static_cast<double>(integer));
    for (const double real : reals) add(key, real);
    for (const std::string& word : words) add(key, word);
  }
}

std::vector<LayerSetting> Settings::lists() const {
  std::vector<LayerSetting> lists;
  for (const Entry& first : entries_) {
    if (first.group || std::ranges::count(lists, first.key, &LayerSetting::key) > 0) continue;
    LayerSetting list{first.key};
    for (const Entry* entry : all(first.key)) {
      const std::string& word = entry->word;
      list.words.push_back(word);
      if (!entry->number && word != "true" && word != "false") continue;
      const double number = entry->number.value_or(word == "true" ? 1 : 0);
      list.reals.push_back(number);
      const bool isWhole = number == std::trunc(number) && std::abs(number) < 0x1p53;
      if (isWhole) list.integers.push_back(static_cast<int64_t>(number));
    }
    // The narrowest kind that holds them all.
    if (list.integers.size() == list.words.size()) {
      lists.push_back({list.key, list.integers});
    } else if (list.reals.size() == list.words.size()) {
      lists.push_back({.key = list.key, .reals = list.reals});
    } else {
      lists.push_back({.key = list.key, .words = list.words});
    }
  }
  return lists;
}

void Settings::add(std::string key, std::string word) {
  const std::optional<double> number = parseNumber(word);
  entries_.push_back({std::move(key), std::move(word), number});
}

void Settings::add(std::string key, double number) {
  entries_.push_back({std::move(key), text(number), number});
}

void Settings::add(std::string key, Settings group) {
  entries_.push_back({std::move(key), "{...}", {}, std::make_shared<Settings>(std::move(group))});
}

void Settings::remove(std::string_view key) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.key == key; });
}

Settings Settings::groupsMerged(std::string_view keySuffix) const {
  Settings merged;
  for (const Entry& entry : entries_) {
    if (!entry.group || !entry.key.ends_with(keySuffix)) continue;
    *entry.isRead = true;
    for (const Settings& part : {*entry.group, entry.group->groupsMerged(keySuffix)}) {
      merged.entries_.insert(merged.entries_.end(), part.entries_.begin(), part.entries_.end());
    }
  }
  return merged;
}

std::vector<const Settings::Entry*> Settings::all(std::string_view key) const {
  std::vector<const Entry*> found;
  for (const Entry& entry : entries_) {
    if (entry.key != key) continue;
    *entry.isRead = true;
    found.push_back(&entry);
  }
  return found;
}

const Settings::Entry* Settings::single(std::string_view key, bool optional) const {
  const std::vector<const Entry*> found = all(key);
  require(!found.empty() || optional, "'", key, "' is missing");
  require(found.size() <= 1, "expected one value for '", key, "', found ", found.size());
  return found.empty() ? nullptr : found.front();
}

size_t Settings::bytes() const {
  size_t total = 0;
  for (const Entry& entry : entries_) total += sizeof(entry) + entry.key.size() + entry.word.size();
  return total;
}

bool Settings::has(std::string_view key) const { return !all(key).empty(); }

std::string Settings::word(std::string_view key, std::optional<std::string_view> fallback) const {
  const Entry* entry = single(key, fallback.has_value());
  return entry != nullptr ? entry->word : std::string(*fallback);
}

float Settings::number(std::string_view key, std::optional<float> fallback) const {
  const Entry* entry = single(key, fallback.has_value());
  return entry != nullptr ? static_cast<float>(entry->asNumber()) : *fallback;
}

int64_t Settings::integer(std::string_view key, std::optional<int64_t> fallback) const {
  const Entry* entry = single(key, fallback.has_value());
  return entry != nullptr ? entry->asInteger() : *fallback;
}

int64_t Settings::count(std::string_view key, std::optional<int64_t> fallback) const {
  const int64_t value = integer(key, fallback);
  require(value >= 1 && value <= INT32_MAX, "expected '", key, "' from 1 to ", INT32_MAX,
          ", found ", value);
  return value;
}

bool Settings::flag(std::string_view key, bool fallback) const {
  const Entry* entry = single(key, true);
  if (entry == nullptr) return fallback;
  if (entry->number) return *entry->number != 0;
  const std::string& word = entry->word;
  const bool isTrue = word == "true" || word == "True" || word == "t";
  require(isTrue || word == "false" || word == "False" || word == "f",
          "expected true or false for '", key, "', found '", word, "'");
  return isTrue;
}

std::vector<std::string> Settings::words(std::string_view key) const {
  std::vector<std::string> values;
  for (const Entry* entry : all(key)) values.push_back(entry->word);
  return values;
}

std::vector<float> Settings::numbers(std::string_view key) const {
  std::vector<float> values;
  for (const Entry* entry : all(key)) values.push_back(static_cast<float>(entry->asNumber()));
  return values;
}

Ints Settings::integers(std::string_view key) const {
  Ints values;
  for (const Entry* entry : all(key)) values.push_back(entry->asInteger());
  return values;
}

std::vector<const Settings*> Settings::groups(std::string_view key) const {
  std::vector<const Settings*> values;
  for (const Entry* entry : all(key)) {
    require(entry->group != nullptr, "expected {...} for '", key, "', found '", entry->word, "'");
    values.push_back(entry->group.get());
  }
  return values;
}

void Settings::requireAllRead(std::string_view harmless) const {
  const std::string listed = text(" ", harmless, " ");
  for (const Entry& entry : entries_) {
    if (listed.find(text(" ", entry.key, " ")) != std::string::npos) continue;
    require(*entry.isRead, "the key '", entry.key,
            "' is unknown here: correct it, or remove it if it has no effect on the result");
    if (entry.group) entry.group->requireAllRead(harmless);
  }
}

void UnsupportedLayers::add(const std::string& type, const std::string& where) {
  if (std::ranges::find(types_, type) != types_.end()) return;
  types_.push_back(type);
  list_ += text(list_.empty() ? "" : ", ", type, " (", where, ")");
}

void UnsupportedLayers::failIfAny(std::string_view noun) const {
  require(types_.empty(), "unsupported ", noun, ": ", list_);
}

}  // namespace saker
