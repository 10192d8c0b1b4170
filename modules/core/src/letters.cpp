// ASCII's letter case, and which characters are safe to print.
#include "core/letters.hpp"

#include <algorithm>
#include <cstdint>
#include <locale>

namespace saker {
namespace {

// The length of the printable character at the front; 0 if there is none.
size_t printableLength(std::string_view rest) {
  const auto& utf8 =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* first = reinterpret_cast<const char8_t*>(rest.data());
  const char8_t* next = first;
  char32_t code = 0;  // a control, and so it stays for bytes that are not UTF-8
  char32_t* written = nullptr;
  std::mbstate_t state{};
  utf8.in(state, first, first + rest.size(), next, &code, &code + 1, written);
  const bool isControl = code < ' ' || (code >= 0x7F && code < 0xA0);
  const bool isSurrogate = code >= 0xD800 && code <= 0xDFFF;
  return isControl || isSurrogate ? 0 : next - first;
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
