// Values as bytes: numbers, lists, and records, which are the structs that have SAKER_FIELDS.
#pragma once

#include <bit>
#include <cstring>
#include <functional>
#include <utility>

#include "graph/graph.hpp"
#include "graph/ops/elementwise.hpp"

namespace saker {
class CustomLayer;
}

namespace saker::engine_file {

static_assert(std::endian::native == std::endian::little);

using Subgraph = std::shared_ptr<const Graph>;

// An enumerator is stored as its value. stored_enums.hpp gives the last one of each type.
template <class Enum>
struct LastOf;

template <class T>
concept Record = requires(const T& value) {
  value.fields();
};

// For what only a later release can have written, since the checksums were right.
[[noreturn]] void failAsNewer(const std::string& found);

class Writer {
 public:
  std::string bytes;
  // Stores a subgraph elsewhere, and gives its number.
  std::function<uint64_t(const Graph&)> storeSubgraph;

  template <class T>
  void fixed(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void count(uint64_t value);

  void write(bool value) { count(value ? 1 : 0); }
  void write(int64_t value);
  void write(int32_t value) { write(int64_t{value}); }
  void write(float value) { fixed(value); }
  void write(double value) { fixed(value); }
  void write(std::string_view value);
  void write(const std::string& value) { write(std::string_view(value)); }
  void write(Function value) { write(nameOf(value)); }
  void write(const std::shared_ptr<CustomLayer>& value);
  void write(const Subgraph& value) { count(storeSubgraph(*value)); }

  template <class T>
  requires std::is_enum_v<T>
  void write(T value) {
    require(value <= LastOf<T>::kValue, "the ", LastOf<T>::kName, " ", static_cast<int>(value),
            " has no stored form");
    count(static_cast<uint64_t>(value));
  }
  template <class T>
  void write(const std::optional<T>& value) {
    write(value.has_value());
    if (value) write(*value);
  }
  template <class T>
  void write(const std::vector<T>& list) {
    count(list.size());
    for (const T& each : list) write(each);
  }
  template <class T, size_t Size>
  void write(const std::array<T, Size>& list) {
    write(std::vector<T>(list.begin(), list.end()));
  }
  template <Record T>
  void write(const T& record) {
    count(std::tuple_size_v<decltype(record.fields())>);
    std::apply([&](const auto&... field) { (write(field), ...); }, record.fields());
  }
};

// Never reads past its bytes, and allocates only in proportion to those it has read.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  // The subgraph that was stored with this number.
  std::function<Subgraph(uint64_t)> takeSubgraph;

  bool atEnd() const { return rest_.empty(); }
  void expectEnd() const;
  std::string_view take(uint64_t size);
  template <class T>
  T fixed() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  uint64_t count();
  // The length of a list, whose items take a byte each at least.
  uint64_t length();

  template <class T>
  T get() {
    T value{};
    read(value);
    return value;
  }

  void read(bool& value);
  void read(int64_t& value);
  void read(int32_t& value);
  void read(float& value) { value = fixed<float>(); }
  void read(double& value) { value = fixed<double>(); }
  void read(std::string_view& value) { value = take(count()); }
  void read(std::string& value) { value = take(count()); }
  void read(Function& value);
  void read(std::shared_ptr<CustomLayer>& value);
  void read(Subgraph& value) { value = takeSubgraph(count()); }

  template <class T>
  requires std::is_enum_v<T>
  void read(T& value) {
    value = static_cast<T>(enumerator(LastOf<T>::kName, static_cast<uint64_t>(LastOf<T>::kValue)));
  }
  template <class T>
  void read(std::optional<T>& value) {
    value = get<bool>() ? std::optional(get<T>()) : std::nullopt;
  }
  template <class T>
  void read(std::vector<T>& list) {
    list.clear();
    for (uint64_t left = length(); left > 0; --left) read(list.emplace_back());
  }
  // Items that an older file lacks keep their defaults.
  template <class T, size_t Size>
  void read(std::array<T, Size>& list) {
    for (T& each : std::span(list).first(fieldCount(Size))) read(each);
  }
  // So do fields.
  template <Record T>
  void read(T& record) {
    uint64_t left = fieldCount(std::tuple_size_v<decltype(record.fields())>);
    [[maybe_unused]] const auto readField = [&]<class Field>(const Field& field) {
      if (left == 0) return;
      --left;
      read(const_cast<Field&>(field));  // `record` itself is not const
    };
    std::apply([&](const auto&... field) { (readField(field), ...); }, record.fields());
  }

 private:
  uint64_t enumerator(std::string_view type, uint64_t last);
  uint64_t fieldCount(uint64_t known);

  std::string_view rest_;
};

}  // namespace saker::engine_file
