// Reads an op's options into settings.
#include <flatbuffers/flexbuffers.h>

#include <algorithm>

#include "tflite/flat_lists.hpp"
#include "tflite/model_file.hpp"

namespace saker::tflite {
namespace {

// About what an entry of Settings takes.
constexpr size_t kBytesPerSetting = 128;

void addField(Settings& settings, const flatbuffers::Table& table, const char* key,
              flatbuffers::TypeCode type, flatbuffers::voffset_t field) {
  if (type.is_repeating != 0) {
    const Ints list = listOf(table.GetPointer<const flatbuffers::Vector<int32_t>*>(field));
    ImportBudget::spend(list.size() * kBytesPerSetting);
    for (const int64_t value : list) settings.add(key, static_cast<double>(value));
  } else if (type.base_type == flatbuffers::ET_FLOAT) {
    settings.add(key, table.GetField<float>(field, 0));
  } else if (type.base_type == flatbuffers::ET_INT) {
    settings.add(key, table.GetField<int32_t>(field, 0));
  } else {
    settings.add(key, table.GetField<uint8_t>(field, 0));
  }
}

void addScalar(Settings& settings, const std::string& key, const flexbuffers::Reference& value) {
  ImportBudget::spend(kBytesPerSetting + key.size());
  if (value.IsString()) {
    ImportBudget::spend(value.AsString().size());
    return settings.add(key, value.AsString().str());
  }
  require(value.IsNumeric() || value.IsBool(), "expected numbers or words for the option '", key,
          "'");
  settings.add(key, value.IsBool() ? static_cast<double>(value.AsBool()) : value.AsDouble());
}

template <class List>
void addList(Settings& settings, const std::string& key, const List& list) {
  for (size_t i = 0; i < list.size(); ++i) addScalar(settings, key, list[i]);
}

}  // namespace

Settings builtinOptions(const OperatorDef& op) {
  const flatbuffers::TypeTable& kinds = *schema::OptionsTypeTable();
  const std::span numbers(kinds.values, kinds.num_elems);
  const auto found = std::ranges::find(numbers, static_cast<int64_t>(op.source->options_type()));
  const auto* table = static_cast<const flatbuffers::Table*>(op.source->options());
  // The schema leaves out the kinds that have no fields.
  if (table == nullptr || found == numbers.begin() || found == numbers.end()) return {};
  const flatbuffers::TypeTable& kind =
      *kinds.type_refs[kinds.type_codes[found - numbers.begin()].sequence_ref]();

  Settings settings;
  // A table's index starts with two sizes, and then has the place of each field.
  constexpr size_t kEntry = sizeof(flatbuffers::voffset_t);
  const size_t indexSize = flatbuffers::ReadScalar<flatbuffers::voffset_t>(table->GetVTable());
  for (size_t i = 0; i < kind.num_elems || (i + 2) * kEntry < indexSize; ++i) {
    const auto field = static_cast<flatbuffers::voffset_t>((i + 2) * kEntry);
    if (i < kind.num_elems) {
      addField(settings, *table, kind.names[i], kind.type_codes[i], field);
    } else {
      require(!table->CheckField(field), "it sets option number ", i, ", but only the first ",
              kind.num_elems, " are supported");
    }
  }
  return settings;
}

Settings namedOptions(std::string_view bytes) {
  if (bytes.empty()) return {};
  require(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "its options take ", bytes.size(), " bytes");
  ImportBudget::spend(bytes.size());
  // The copy is aligned, and ends with a zero: the verifier of version 2.0 lets a key run on.
  const std::string copy(bytes);
  const auto* data = reinterpret_cast<const uint8_t*>(copy.data());
  std::vector<uint8_t> visited;
  constexpr std::string_view kRefusal = "its options are damaged: expected a FlexBuffer map";
  require(flexbuffers::VerifyBuffer(data, copy.size(), &visited), kRefusal);
  const flexbuffers::Reference root = flexbuffers::GetRoot(data, copy.size());
  require(root.IsMap(), kRefusal);
  const flexbuffers::TypedVector keys = root.AsMap().Keys();
  const flexbuffers::Vector values = root.AsMap().Values();
  require(keys.size() == values.size(), kRefusal);

  Settings settings;
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::string key = keys[i].AsKey();
    ImportBudget::spend(key.size());
    const flexbuffers::Reference value = values[i];
    if (value.IsTypedVector()) {
      addList(settings, key, value.AsTypedVector());
    } else if (value.IsFixedTypedVector()) {
      addList(settings, key, value.AsFixedTypedVector());
    } else if (value.IsUntypedVector()) {
      addList(settings, key, value.AsVector());
    } else if (!value.IsNull()) {
      addScalar(settings, key, value);
    }
  }
  return settings;
}

}  // namespace saker::tflite
