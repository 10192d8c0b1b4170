// Names and words from files, handled alike in every locale.
#pragma once

#include <string>
#include <string_view>

namespace saker {

// Changes only A to Z.
std::string inLowerCase(std::string word);

// Returns what comes before the separator and leaves what comes after it.
std::string_view takeUntil(std::string_view& rest, char separator);

// With control characters and bytes that are not UTF-8 spelled as \x1b, so that a name can neither
// steer a terminal nor break the file that it is written to. The characters of `kept` stay.
std::string printable(std::string_view name, std::string_view kept = {});

}  // namespace saker
