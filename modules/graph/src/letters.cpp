// ASCII's letter case and UTF-8's well-formed sequences.
#include "graph/letters.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace saker {
namespace {

// The length of the printable character at the front; 0 if there is none.
size_t printableLength(std::string_view rest) {
  const auto lead = static_cast<uint8_t>(rest.front());
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return lead >= ' ' && lead != 0x7F ? 1 : 0;
  if (length == 1 || length > 4 || length > rest.size()) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (const char next : rest.substr(1, length - 1)) {
    if (std::countl_one(static_cast<uint8_t>(next)) != 1) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr uint32_t kLeast[] = {0xA0, 0x800, 0x10000};  // controls lie under the first
  const bool isSurrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= kLeast[length - 2] && code <= 0x10FFFF && !isSurrogate ? length : 0;
}

}  // namespace

std::string inLowerCase(std::string word) {
  for (char& letter : word) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return word;
}

std::string_view takeUntil(std::string_view& rest, char separator) {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(taken.size() + 1, rest.size()));
  return taken;
}

std::string printable(std::string_view name, std::string_view kept) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string out;
  while (!name.empty()) {
    const size_t length = kept.find(name.front()) != kept.npos ? 1 : printableLength(name);
    const auto byte = static_cast<uint8_t>(name.front());
    if (length == 0) out += {'\\', 'x', kHexDigits[byte / 16], kHexDigits[byte % 16]};
    out += name.substr(0, length);
    name.remove_prefix(length == 0 ? 1 : length);
  }
  return out;
}

}  // namespace saker
