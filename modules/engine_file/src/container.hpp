// The frame of an engine file: a header, tagged sections and a checksum.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace saker::engine_file {

// Transfers that take the file for text damage the first byte or the last two.
inline constexpr std::string_view kMagic = "\x89SAKER\r\n";

struct Section {
  std::string_view tag;  // four bytes
  bool required = true;  // a reader that does not know the tag must refuse the file
  std::string_view content;
};

std::string joinSections(const std::vector<Section>& sections);

// Views of `bytes`. Fails on a file that is cut, altered or newer, saying which.
std::vector<Section> splitSections(std::string_view bytes);

}  // namespace saker::engine_file
