// Numbers are read the same in every locale, and may have spaces around them.
#include "notation/notation.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>

namespace saker::notation {
namespace {

void expect(bool condition, const std::string& form, const std::string& word) {
  if (!condition) throw std::invalid_argument("expected " + form + ", found '" + word + "'");
}

// Empty ones too.
std::vector<std::string> partsOf(const std::string& word, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : word) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

template <class Number>
Number numberOr(Number invalid, std::string_view digits) {
  while (digits.starts_with(' ')) digits.remove_prefix(1);
  while (digits.ends_with(' ')) digits.remove_suffix(1);
  Number number{};
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  return error == std::errc() && stop == end ? number : invalid;
}

}  // namespace

double parseNumber(const std::string& word) {
  const std::vector<std::string> parts = partsOf(word, '/');
  double number = numberOr<double>(NAN, parts[0]);
  for (size_t i = 1; i < parts.size(); ++i) number /= numberOr<double>(NAN, parts[i]);
  expect(std::isfinite(number), "a number such as 0.5 or 1/255", word);
  return number;
}

float parseShare(const std::string& word) {
  const double share = parseNumber(word);
  expect(share >= 0 && share <= 1, "0 to 1", word);
  return static_cast<float>(share);
}

cv::Scalar parseChannels(const std::string& word) {
  const std::vector<std::string> parts = partsOf(word, ',');
  if (parts.size() == 1) return cv::Scalar::all(parseNumber(word));
  expect(parts.size() == 3, "one number or three", word);
  // A fourth value keeps "1,0,0" from standing for one number.
  return {parseNumber(parts[0]), parseNumber(parts[1]), parseNumber(parts[2]), 1};
}

ChannelOrder parseChannelOrder(const std::string& word) {
  expect(word == "rgb" || word == "bgr", "rgb or bgr", word);
  return word == "rgb" ? ChannelOrder::Rgb : ChannelOrder::Bgr;
}

Precision parsePrecision(const std::string& word) {
  using enum Precision;
  const auto all = {Fp32, Tf32, Fp16, Bf16, Int8, Fp8};
  const Precision* found =
      std::ranges::find(all, word, [](Precision each) { return toString(each); });
  expect(found != all.end(), "fp32, tf32, fp16, bf16, int8 or fp8", word);
  return *found;
}

std::vector<int64_t> parseShape(const std::string& word) {
  std::vector<int64_t> shape;
  for (const std::string& size : partsOf(word, 'x')) shape.push_back(numberOr<int64_t>(-1, size));
  expect(std::ranges::min(shape) >= 0, "sizes such as 1x3x224x224", word);
  return shape;
}

Options::ShapeRange parseRange(const std::string& word) {
  const std::vector<std::string> shapes = partsOf(word, ':');
  expect(shapes.size() == 3, "MIN:OPTIMAL:MAX, such as 1x3x64x64:1x3x224x224:8x3x448x448", word);
  return {parseShape(shapes[0]), parseShape(shapes[1]), parseShape(shapes[2])};
}

cv::Size parseSize(const std::string& word) {
  const std::vector<std::string> sides = partsOf(word, 'x');
  const cv::Size size(numberOr(0, sides.front()), numberOr(0, sides.back()));
  expect(sides.size() <= 2 && !size.empty(), "a width and a height such as 640x480", word);
  return size;
}

}  // namespace saker::notation
