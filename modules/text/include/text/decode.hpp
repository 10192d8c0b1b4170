// Turns a file's bytes into text, for the model readers and the samples.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace saker {

// From UTF-8, or UTF-16 with a byte-order mark, to UTF-8 with no mark and with LF line ends.
// Nothing for binary data.
std::optional<std::string> decodeText(std::string_view bytes);

}  // namespace saker
