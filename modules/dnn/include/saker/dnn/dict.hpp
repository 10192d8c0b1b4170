// Named values: the parameters of a layer.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <opencv2/core.hpp>
#include <type_traits>
#include <variant>
#include <vector>

#include "saker/dnn/export.hpp"

namespace saker::dnn {

/// One or more integers, real numbers or strings.
class SAKER_API DictValue {
 public:
  explicit DictValue(bool value) : DictValue(int64_t{value}) {}
  explicit DictValue(int value) : DictValue(int64_t{value}) {}
  explicit DictValue(unsigned value) : DictValue(int64_t{value}) {}
  explicit DictValue(int64_t value = 0) : values_(std::vector<int64_t>{value}) {}
  explicit DictValue(double value) : values_(std::vector<double>{value}) {}
  explicit DictValue(const cv::String& value) : values_(std::vector<cv::String>{value}) {}
  explicit DictValue(const char* value) : DictValue(cv::String(value)) {}

  template <class Iterator>
  static DictValue arrayInt(Iterator first, int size) {
    return arrayOf<int64_t>(first, size);
  }
  template <class Iterator>
  static DictValue arrayReal(Iterator first, int size) {
    return arrayOf<double>(first, size);
  }
  template <class Iterator>
  static DictValue arrayString(Iterator first, int size) {
    return arrayOf<cv::String>(first, size);
  }

  /// The element `index`, or the only one for -1, as a number, a bool or a string. A string that
  /// spells a number counts as one. Throws for a fraction that is asked for as an integer.
  template <class T>
  T get(int index = -1) const {
    if constexpr (std::is_same_v<T, DictValue>) {
      return *this;
    } else if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(getRealValue(index));
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(wholeNumber(index));
    } else {
      return getStringValue(index);
    }
  }
  int getIntValue(int index = -1) const { return get<int>(index); }
  double getRealValue(int index = -1) const;
  cv::String getStringValue(int index = -1) const;

  int size() const;
  bool isInt() const { return std::holds_alternative<std::vector<int64_t>>(values_); }
  /// True for integers too.
  bool isReal() const { return !isString(); }
  bool isString() const { return std::holds_alternative<std::vector<cv::String>>(values_); }

 private:
  template <class T, class Iterator>
  static DictValue arrayOf(Iterator next, int size) {
    std::vector<T> values;
    for (int i = 0; i < size; ++i, ++next) values.push_back(static_cast<T>(*next));
    DictValue result;
    result.values_ = std::move(values);
    return result;
  }
  size_t placeOf(int index) const;
  int64_t wholeNumber(int index) const;

  std::variant<std::vector<int64_t>, std::vector<double>, std::vector<cv::String>> values_;
};

class SAKER_API Dict {
 public:
  bool has(const cv::String& key) const { return ptr(key) != nullptr; }
  /// Null if there is no such key.
  DictValue* ptr(const cv::String& key);
  const DictValue* ptr(const cv::String& key) const;

  /// Throws if there is no such key.
  const DictValue& get(const cv::String& key) const;
  template <class T>
  T get(const cv::String& key) const {
    return get(key).get<T>();
  }
  template <class T>
  T get(const cv::String& key, const T& defaultValue) const {
    return has(key) ? get<T>(key) : defaultValue;
  }

  template <class T>
  const T& set(const cv::String& key, const T& value) {
    entries_.insert_or_assign(key, DictValue(value));
    return value;
  }
  void erase(const cv::String& key) { entries_.erase(key); }

  std::map<cv::String, DictValue>::const_iterator begin() const { return entries_.begin(); }
  std::map<cv::String, DictValue>::const_iterator end() const { return entries_.end(); }

 private:
  std::map<cv::String, DictValue> entries_;
};

SAKER_API std::ostream& operator<<(std::ostream& stream, const DictValue& value);
SAKER_API std::ostream& operator<<(std::ostream& stream, const Dict& dict);

}  // namespace saker::dnn
