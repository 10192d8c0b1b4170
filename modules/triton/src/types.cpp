#include "types.hpp"

#include <algorithm>

#include "errors.hpp"

namespace saker::triton {
namespace {

struct TypeName {
  ElementType type;
  const char* name;
};

constexpr TypeName kTypeNames[] = {
    {ElementType::Float32, "FP32"},  {ElementType::Float64, "FP64"},
    {ElementType::Float16, "FP16"},  {ElementType::BFloat16, "BF16"},
    {ElementType::Int8, "INT8"},     {ElementType::Int16, "INT16"},
    {ElementType::Int32, "INT32"},   {ElementType::Int64, "INT64"},
    {ElementType::UInt8, "UINT8"},   {ElementType::UInt16, "UINT16"},
    {ElementType::UInt32, "UINT32"}, {ElementType::UInt64, "UINT64"},
    {ElementType::Bool, "BOOL"},
};

const char* protocolNameOf(ElementType type) {
  return std::ranges::find(kTypeNames, type, &TypeName::type)->name;
}

}  // namespace

std::string configNameOf(ElementType type) { return text("TYPE_", protocolNameOf(type)); }

ElementType typeOfConfigName(const std::string& name) {
  const auto* found = std::ranges::find(
      kTypeNames, name, [](const TypeName& each) { return configNameOf(each.type); });
  expect(found != std::end(kTypeNames), "Saker has no tensors of ", name);
  return found->type;
}

DataType dataTypeOf(ElementType type) {
  return TRITONSERVER_StringToDataType(protocolNameOf(type));
}

size_t bytesOf(ElementType type) { return TRITONSERVER_DataTypeByteSize(dataTypeOf(type)); }

bool isStoredFloat(ElementType type) {
  using enum ElementType;
  return type == Float32 || type == Float16 || type == BFloat16;
}

}  // namespace saker::triton
