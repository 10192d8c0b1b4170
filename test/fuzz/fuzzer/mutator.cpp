// Protobuf is taken apart with no schema: whatever parses as fields counts as a message. Fields,
// words and lines are remembered, to be put into later inputs.
#include "mutator.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <random>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace saker::fuzz {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

struct Field {
  uint64_t tag = 0;
  std::string content;  // as it is stored, but for the length of bytes
};
using Fields = std::vector<Field>;

std::optional<uint64_t> takeVarint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return {};
}

std::string varint(uint64_t value) {
  std::string out;
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  return out + static_cast<char>(value);
}

// Empty if the bytes are no message.
Fields parseFields(std::string_view rest) {
  Fields fields;
  while (!rest.empty()) {
    const uint64_t tag = takeVarint(rest).value_or(0);
    std::optional<uint64_t> size;
    if (std::string_view after = rest; tag % 8 == kVarint && takeVarint(after))
      size = rest.size() - after.size();
    if (tag % 8 == kBytes) size = takeVarint(rest);
    if (tag % 8 == kFixed32) size = 4;
    if (tag % 8 == kFixed64) size = 8;
    if (tag < 8 || !size || *size > rest.size()) return {};
    fields.push_back({tag, std::string(rest.substr(0, *size))});
    rest.remove_prefix(*size);
  }
  return fields;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  std::string anyhow(std::string bytes) {
    const size_t size = bytes.size();
    bytes.resize(size + 32);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
    return bytes;
  }

  // The size stays, so that lengths around it stay true.
  std::string overwritten(std::string bytes) {
    if (bytes.empty()) return bytes;
    const size_t width = size_t{1} << below(4);
    const size_t at = below(bytes.size()) / width * width;
    const int64_t number = integer();
    const float fraction = real();
    const void* value = width == 4 && below(2) == 0 ? static_cast<const void*>(&fraction) : &number;
    std::memcpy(&bytes[at], value, std::min(width, bytes.size() - at));
    return bytes;
  }

  // `path` stands for the tags of the messages around this one.
  std::string message(const std::string& bytes, uint64_t path) {
    Fields fields = parseFields(bytes);
    if (fields.empty()) return below(3) == 0 ? anyhow(bytes) : overwritten(bytes);
    // Larger fields hold more of the model.
    size_t index = below(fields.size());
    if (const size_t other = below(fields.size());
        fields[other].content.size() > fields[index].content.size())
      index = other;
    Field& field = fields[index];
    const uint64_t place = path * 1021 + field.tag;
    const std::string seen = swapWithSeen(place, field.content);
    const size_t choice = below(field.content.size() > 40 ? 40 : 10);
    if (choice == 0) {
      fields.erase(fields.begin() + index);
    } else if (choice == 1) {
      fields.insert(fields.begin() + index, Field{field.tag, below(2) == 0 ? seen : field.content});
    } else if (choice == 2) {
      const Fields others = parseFields(swapWithSeen(path, bytes));
      if (!others.empty()) fields.push_back(others[below(others.size())]);
    } else if (choice == 3 || (isWord(field.content) && choice < 9)) {
      field.content = seen;
    } else if (field.tag % 8 == kVarint) {
      field.content = varint(integer());
    } else {
      field.content =
          field.tag % 8 == kBytes ? message(field.content, place) : overwritten(field.content);
    }
    std::string out;
    for (const auto& [tag, content] : fields) {
      out += varint(tag) + (tag % 8 == kBytes ? varint(content.size()) : "") + content;
    }
    return out;
  }

  std::string text(std::string source) {
    if (source.empty()) return anyhow(source);
    const size_t choice = below(8);
    const size_t at = below(source.size());
    if (choice < 4) {
      const size_t start = source.find_first_of("-0123456789", source.find_first_of(":=,", at));
      if (start == source.npos) return source;
      const size_t end = source.find_first_not_of("-.e0123456789", start);
      return source.replace(start, end - start,
                            below(8) == 0 ? std::to_string(real()) : std::to_string(integer()));
    }
    const char* ends = choice < 6 ? "\n" : "\n\"=[]";
    const size_t start = source.find_last_of(ends, at) + 1;
    const std::string part = source.substr(start, source.find_first_of(ends, start) - start);
    // A word is exchanged for one that has followed the same letters.
    const size_t before = choice < 6 ? 0 : std::min<size_t>(start, 5);
    const std::string seen =
        swapWithSeen(std::hash<std::string>()(source.substr(start - before, before)), part);
    if (choice == 4) return source.insert(start, seen + "\n");
    return source.replace(start, part.size(), choice == 5 ? "" : seen);
  }

 private:
  static bool isWord(const std::string& bytes) {
    return bytes.size() > 1 && std::ranges::all_of(bytes, [](char letter) { return letter > ' '; });
  }

  int64_t integer() {
    if (below(3) != 0) return static_cast<int64_t>(below(12)) - 3;
    const uint64_t power = uint64_t{1} << (below(2) == 0 ? 31 + 32 * below(2) : below(64));
    return static_cast<int64_t>((below(4) == 0 ? 0 - power : power) + below(3) - 1);
  }

  float real() {
    constexpr float kReals[] = {0, -1, 0.5F, 2.5F, 1e-30F, 1e9F, 3e38F, -3e38F, INFINITY, NAN};
    return kReals[below(std::size(kReals))];
  }

  // Remembers the content, and gives one that was seen at the same place.
  std::string swapWithSeen(uint64_t place, const std::string& content) {
    constexpr size_t kPerPlace = 400;
    constexpr size_t kLongest = 400;
    static std::map<uint64_t, std::vector<std::string>> seen;
    std::vector<std::string>& known = seen[place];
    if (content.size() <= kLongest && std::ranges::count(known, content) == 0) {
      (known.size() < kPerPlace ? known.emplace_back() : known[below(kPerPlace)]) = content;
    }
    return known.empty() ? content : known[below(known.size())];
  }

  std::mt19937_64 random_;
};

}  // namespace

std::string mutated(std::string bytes, Encoding encoding, unsigned seed) {
  Mutator mutator(seed);
  if (mutator.below(encoding == Encoding::Other ? 2 : 10) == 0)
    return mutator.anyhow(std::move(bytes));
  if (encoding == Encoding::Other) return mutator.overwritten(std::move(bytes));
  if (encoding == Encoding::Protobuf) return mutator.message(bytes, 0);
  const size_t end = std::min(bytes.find(kBetweenFiles), bytes.size());
  if (end == bytes.size() || mutator.below(4) != 0)
    return mutator.text(bytes.substr(0, end)) + bytes.substr(end);
  const size_t weights = end + kBetweenFiles.size();
  return bytes.substr(0, weights) + mutator.message(bytes.substr(weights), 0);
}

}  // namespace saker::fuzz
