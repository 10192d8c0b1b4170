// Numbers, strings and scalar functions as bytes.
#include "codec.hpp"

namespace saker::engine_file {
namespace {

constexpr int kBitsPerByte = 7;
constexpr uint64_t kMoreFollows = 1U << kBitsPerByte;

#define SAKER_FUNCTION(name, expression) Function::name,
constexpr Function kFunctions[] = {Function::Input, Function::Literal, Function::Cast,
                                   Function::Where, SAKER_SCALAR_FUNCTIONS(SAKER_FUNCTION)};
#undef SAKER_FUNCTION

}  // namespace

void failAsNewer(const std::string& found) {
  fail("the engine file is newer than this release of Saker, which does not know ", found);
}

void Writer::count(uint64_t value) {
  for (; value >= kMoreFollows; value >>= kBitsPerByte) {
    bytes += static_cast<char>(value | kMoreFollows);
  }
  bytes += static_cast<char>(value);
}

void Writer::write(int64_t value) {
  const uint64_t doubled = static_cast<uint64_t>(value) << 1U;
  count(value < 0 ? ~doubled : doubled);
}

void Writer::write(std::string_view value) {
  count(value.size());
  bytes += value;
}

void Reader::expectEnd() const { require(atEnd(), rest_.size(), " bytes are left over"); }

std::string_view Reader::take(uint64_t size) {
  require(size <= rest_.size(), "expected ", size, " more bytes, found ", rest_.size());
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

uint64_t Reader::count() {
  uint64_t value = 0;
  for (int shift = 0;; shift += kBitsPerByte) {
    const uint64_t byte = fixed<uint8_t>();
    require(shift < 63 || byte <= 1, "a number has more than 64 bits");
    value |= (byte % kMoreFollows) << shift;
    if (byte < kMoreFollows) return value;
  }
}

uint64_t Reader::length() {
  const uint64_t items = count();
  require(items <= rest_.size(), "a list of ", items, " items does not fit in ", rest_.size(),
          " bytes");
  return items;
}

void Reader::read(bool& value) {
  const uint64_t number = count();
  require(number <= 1, "expected 0 or 1, found ", number);
  value = number == 1;
}

void Reader::read(int64_t& value) {
  const uint64_t folded = count();
  value = static_cast<int64_t>(folded % 2 == 0 ? folded / 2 : ~(folded / 2));
}

void Reader::read(int32_t& value) {
  const auto wide = get<int64_t>();
  require(std::in_range<int32_t>(wide), "expected a number of 32 bits, found ", wide);
  value = static_cast<int32_t>(wide);
}

void Reader::read(Function& value) {
  const auto name = get<std::string_view>();
  for (const Function function : kFunctions) {
    value = function;
    if (nameOf(function) == name) return;
  }
  failAsNewer(text("the function '", name, "'"));
}

uint64_t Reader::enumerator(std::string_view type, uint64_t last) {
  const uint64_t value = count();
  if (value > last) failAsNewer(text("the ", type, " ", value));
  return value;
}

uint64_t Reader::fieldCount(uint64_t known) {
  const uint64_t stored = length();
  if (stored > known) failAsNewer(text("all ", stored, " fields of a record that has ", known));
  return stored;
}

}  // namespace saker::engine_file
