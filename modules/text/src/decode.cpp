// Decodes with iconv.
#include "text/decode.hpp"

#include <iconv.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <system_error>

namespace saker {
namespace {

std::optional<std::string> fromUtf16(std::string bytes) {
  iconv_t opened = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(opened) == -1) {
    throw std::system_error(errno, std::generic_category(), "cannot convert from UTF-16");
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string utf8(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = utf8.data();
  size_t left = bytes.size();
  size_t room = utf8.size();
  if (iconv(converter.get(), &from, &left, &to, &room) == SIZE_MAX) return std::nullopt;
  utf8.resize(utf8.size() - room);
  return utf8;
}

}  // namespace

std::optional<std::string> decodeText(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  std::optional<std::string> text(bytes);
  if (bytes.starts_with("\xFE\xFF") || bytes.starts_with("\xFF\xFE")) text = fromUtf16(*text);
  if (!text || text->find('\0') != std::string::npos) return std::nullopt;
  std::string lines;
  char previous = 0;
  for (const char letter : *text) {
    if (letter != '\n' || previous != '\r') lines += letter == '\r' ? '\n' : letter;
    previous = letter;
  }
  return lines;
}

}  // namespace saker
