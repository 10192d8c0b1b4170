// Reading and printing a layer's parameters.
#include "saker/dnn/dict.hpp"

#include <charconv>
#include <cmath>
#include <ostream>

#include "core/error.hpp"

namespace saker::dnn {

int DictValue::size() const {
  return std::visit([](const auto& values) { return static_cast<int>(values.size()); }, values_);
}

size_t DictValue::placeOf(int index) const {
  require(index != -1 || size() == 1, "expected one value, found ", size());
  require(index >= -1 && index < size(), "there is no element ", index, " among ", size());
  return std::max(index, 0);
}

double DictValue::getRealValue(int index) const {
  const size_t place = placeOf(index);
  if (isInt()) return static_cast<double>(std::get<std::vector<int64_t>>(values_)[place]);
  if (isReal()) return std::get<std::vector<double>>(values_)[place];
  const std::string word = getStringValue(index);
  double number = 0;
  const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  require(error == std::errc() && *stop == '\0', "expected a number, found '", word, "'");
  return number;
}

int64_t DictValue::wholeNumber(int index) const {
  if (isInt()) return std::get<std::vector<int64_t>>(values_)[placeOf(index)];
  const double number = getRealValue(index);
  require(number == std::trunc(number) && std::abs(number) < 0x1p63,
          "expected a whole number, found ", number);
  return static_cast<int64_t>(number);
}

cv::String DictValue::getStringValue(int index) const {
  if (!isString()) fail("expected a string, found ", getRealValue(index));
  return std::get<std::vector<cv::String>>(values_)[placeOf(index)];
}

DictValue* Dict::ptr(const cv::String& key) {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

const DictValue* Dict::ptr(const cv::String& key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

const DictValue& Dict::get(const cv::String& key) const {
  require(has(key), "the parameter '", key, "' is missing");
  return entries_.at(key);
}

std::ostream& operator<<(std::ostream& stream, const DictValue& value) {
  for (int i = 0; i < value.size(); ++i) {
    if (i > 0) stream << ", ";
    if (value.isInt()) {
      stream << value.get<int64_t>(i);
    } else if (value.isReal()) {
      stream << value.getRealValue(i);
    } else {
      stream << value.getStringValue(i);
    }
  }
  return stream;
}

std::ostream& operator<<(std::ostream& stream, const Dict& dict) {
  for (const auto& [key, value] : dict) stream << key << " : " << value << "\n";
  return stream;
}

}  // namespace saker::dnn
