// Each of Saker's readers as a function of any bytes, for the fuzzers and for replaying what they
// found.
#pragma once

#include <string>
#include <string_view>

namespace saker::fuzz {

// Stands between the text and the weights of a model that has two files.
inline constexpr std::string_view kBetweenFiles = "\n--weights--\n";

enum class Encoding { Protobuf, TextThenProtobuf, Other };

struct Reader {
  std::string_view name;
  Encoding encoding;
  void (*read)(std::string_view bytes);
};

const Reader& readerNamed(std::string_view name);

// Reads the bytes; a model is then planned for the CPU and for CUDA, and run if it is small. Gives
// what went wrong inside Saker, and nothing for a result or a refusal that a user could act on.
std::string faultOn(const Reader& reader, std::string_view bytes);

}  // namespace saker::fuzz
