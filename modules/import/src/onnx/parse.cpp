// Turns ONNX's protobuf messages into plain data. No other file sees them.
#include <algorithm>

#include "onnx/external_data.hpp"
#include "onnx/model.hpp"
#include "onnx/onnx.hpp"
#include "protobuf_file.hpp"
#include "saker_onnx.pb.h"

namespace saker::onnx {
namespace {

namespace file = onnx_file;

template <class T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

struct ElementType {
  std::optional<DType> type;
  std::string_view name;  // where Saker lacks it
};

// By ONNX's number.
constexpr ElementType kElementTypes[] = {
    {{}, "undefined"},      {DType::Float32},     {DType::UInt8},         {DType::Int8},
    {DType::UInt16},        {DType::Int16},       {DType::Int32},         {DType::Int64},
    {{}, "string"},         {DType::Bool},        {DType::Float16},       {DType::Float64},
    {DType::UInt32},        {DType::UInt64},      {{}, "complex64"},      {{}, "complex128"},
    {DType::BFloat16},      {{}, "float8e4m3fn"}, {{}, "float8e4m3fnuz"}, {{}, "float8e5m2"},
    {{}, "float8e5m2fnuz"}, {{}, "uint4"},        {{}, "int4"},           {{}, "float4e2m1"},
    {{}, "float8e8m0"},     {{}, "uint2"},        {{}, "int2"},
};

template <class T>
HostTensor fromList(DType type, const Shape& shape,
                    const google::protobuf::RepeatedField<T>& list) {
  require(list.size() == elementCount(shape), "expected ", elementCount(shape),
          " elements for the shape ", shape, ", found ", list.size());
  return HostTensor::fromBytes(dtypeOf<T>(), shape, list.data(), list.size() * sizeof(T))
      .converted(type);
}

HostTensor fromTypedList(DType type, const Shape& shape, const file::Tensor& message) {
  switch (type) {
    case DType::Float32:
      return fromList(type, shape, message.floats());
    case DType::Float64:
      return fromList(type, shape, message.doubles());
    case DType::Int64:
      return fromList(type, shape, message.int64s());
    case DType::UInt32:
    case DType::UInt64:
      return fromList(type, shape, message.uint64s());
    case DType::Float16:
    case DType::BFloat16:
      return {type, shape, fromList(DType::UInt16, shape, message.int32s()).storage()};
    default:
      return fromList(type, shape, message.int32s());
  }
}

// Takes the bytes out of the message, so that a model's weights are not held twice.
HostTensor takeElements(DType type, const Shape& shape, file::Tensor& message,
                        ExternalData& external) {
  constexpr int kExternal = 1;
  if (message.location() == kExternal) {
    ByName<std::string> entries;
    for (const auto& entry : message.external_data()) entries[entry.key()] = entry.value();
    return external.read(type, shape, entries);
  }
  if (message.raw().empty()) return fromTypedList(type, shape, message);
  const std::unique_ptr<std::string> raw(message.release_raw());
  return HostTensor::fromBytes(type, shape, raw->data(), raw->size());
}

FileTensor takeTensor(file::Tensor& message, ExternalData& external) {
  const Shape shape(message.sizes().begin(), message.sizes().end());
  require(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }),
          "expected sizes that are not negative, found ", shape);
  const NarrowType* narrow = findNarrowType(message.element_type());
  if (narrow == nullptr) {
    return {takeElements(elementType(message.element_type()), shape, message, external)};
  }
  const Shape bytes{(elementCount(shape) * narrow->bits + 7) / 8};
  return {unpacked(*narrow, shape, takeElements(DType::UInt8, bytes, message, external)), narrow};
}

bool isOnnxDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualifiedType(const std::string& domain, const std::string& name,
                          const std::string& overload) {
  return text(isOnnxDomain(domain) ? "" : domain + ".", name, overload.empty() ? "" : ":",
              overload);
}

int64_t opsetOf(const Repeated<file::Opset>& opsets, int64_t otherwise) {
  for (const file::Opset& opset : opsets) {
    if (isOnnxDomain(opset.domain())) return opset.version();
  }
  return otherwise;
}

Declaration toDeclaration(const file::Declaration& message) {
  const file::Type& type = message.type();
  Declaration declaration{message.name(), type.tensor().element_type()};
  if (type.has_sequence()) declaration.otherKind = "a sequence";
  if (type.has_map()) declaration.otherKind = "a map";
  if (type.has_sparse_tensor()) declaration.otherKind = "a sparse tensor";
  if (type.has_optional_value()) declaration.otherKind = "an optional";
  if (!type.tensor().has_shape()) return declaration;
  Shape& shape = declaration.shape.emplace();
  for (const auto& dimension : type.tensor().shape().dimensions()) {
    shape.push_back(dimension.has_size() ? std::max(dimension.size(), kUnknown) : kUnknown);
  }
  return declaration;
}

class Parser {
 public:
  explicit Parser(ExternalData& external) : external_(external) {}

  Body body(file::Graph& message) const {
    require(message.sparse_initializers().empty(), "sparse initializers are not supported");
    Body result{nodes(*message.mutable_nodes())};
    for (file::Tensor& initializer : *message.mutable_initializers()) {
      result.initializers[initializer.name()] =
          withContext([&] { return text("initializer '", initializer.name(), "'"); },
                      [&] { return takeTensor(initializer, external_); });
    }
    for (const auto& input : message.inputs()) result.inputs.push_back(toDeclaration(input));
    for (const auto& output : message.outputs()) result.outputs.push_back(toDeclaration(output));
    for (const auto* list : {&message.inner_values(), &message.inputs()}) {
      for (const auto& value : *list) {
        // Some tools write a shape of no axes for one that they do not know.
        const Shape shape = toDeclaration(value).shape.value_or(Shape());
        if (!shape.empty()) result.declaredShapes[value.name()] = shape;
      }
    }
    return result;
  }

  LocalFunction function(file::Function& message, int64_t modelOpset) const {
    LocalFunction result{{nodes(*message.mutable_nodes())},
                         attributes(*message.mutable_defaults()),
                         opsetOf(message.opsets(), modelOpset)};
    for (const std::string& name : message.inputs()) result.body.inputs.push_back({name});
    for (const std::string& name : message.outputs()) result.body.outputs.push_back({name});
    return result;
  }

 private:
  Attribute attribute(file::Attribute& message) const {
    // Some writers leave out a zero, so the declared kind counts too.
    enum Kind : uint8_t { Number = 1, Integer = 2, Text = 3 };
    Attribute result{{message.integers().begin(), message.integers().end()},
                     {message.numbers().begin(), message.numbers().end()},
                     {message.texts().begin(), message.texts().end()}};
    if (message.has_number() || message.kind() == Number) result.numbers = {message.number()};
    if (message.has_integer() || message.kind() == Integer) result.integers = {message.integer()};
    if (message.has_text() || message.kind() == Text) result.texts = {message.text()};
    if (message.has_tensor()) result.tensor = takeTensor(*message.mutable_tensor(), external_);
    if (message.has_graph()) result.graph = std::make_shared<Body>(body(*message.mutable_graph()));
    result.reference = message.reference();
    return result;
  }

  ByName<Attribute> attributes(Repeated<file::Attribute>& messages) const {
    ByName<Attribute> result;
    for (file::Attribute& message : messages) result[message.name()] = attribute(message);
    return result;
  }

  std::vector<FileNode> nodes(Repeated<file::Node>& messages) const {
    std::vector<FileNode> result;
    result.reserve(messages.size());
    for (file::Node& message : messages) {
      FileNode& node = result.emplace_back(
          FileNode{message.name(),
                   qualifiedType(message.domain(), message.op_type(), message.overload()),
                   {message.inputs().begin(), message.inputs().end()},
                   {message.outputs().begin(), message.outputs().end()}});
      node.attributes = withContext([&] { return describe(node); },
                                    [&] { return attributes(*message.mutable_attributes()); });
    }
    return result;
  }

  ExternalData& external_;
};

}  // namespace

const std::string& FileNode::label() const {
  const auto named = std::ranges::find_if(outputs, [](const auto& each) { return !each.empty(); });
  return name.empty() && named != outputs.end() ? *named : name;
}

std::string describe(const FileNode& node) {
  return text("node '", node.label(), "' (", node.type, ")");
}

DType elementType(int64_t code) {
  require(code >= 0 && code < std::ssize(kElementTypes), "unknown element type ", code);
  const ElementType& found = kElementTypes[code];
  require(found.type.has_value(), "the element type ", found.name, " is not supported");
  return *found.type;
}

Model parseModel(std::string_view bytes, const std::string& modelFile) {
  file::Model message;
  parseProtobuf(bytes, message, "not an ONNX model");
  require(message.has_graph(), "not an ONNX model, or one that is cut short: it has no graph");
  require(!message.opsets().empty(), "the model names no opset; it may be cut short");
  ExternalData external(modelFile);
  const Parser parser(external);
  Model model{parser.body(*message.mutable_graph()), opsetOf(message.opsets(), 0)};
  for (file::Function& function : *message.mutable_functions()) {
    model.functions[qualifiedType(function.domain(), function.name(), function.overload())] =
        parser.function(function, model.opset);
  }
  for (const auto& entry : message.metadata()) model.metadata[entry.key()] = entry.value();
  return model;
}

}  // namespace saker::onnx

saker::HostTensor saker::parseOnnxTensor(std::string_view bytes) {
  onnx_file::Tensor message;
  parseProtobuf(bytes, message, "not an ONNX tensor");
  require(message.has_element_type(), "not an ONNX tensor: it has no element type");
  onnx::ExternalData none("");
  return onnx::takeTensor(message, none).elements;
}
