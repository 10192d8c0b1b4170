// Reads TensorFlow's binary and text graphs.
#include "tensorflow/graph_def.hpp"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "core/limits.hpp"
#include "first_text_error.hpp"
#include "import/files.hpp"
#include "protobuf_file.hpp"
#include "saker_tensorflow.pb.h"

namespace saker::tensorflow {
namespace {

std::optional<DType> typeOfCode(int64_t code) {
  constexpr std::pair<file::DataType, DType> kTypes[] = {
      {file::DT_FLOAT, DType::Float32}, {file::DT_DOUBLE, DType::Float64},
      {file::DT_HALF, DType::Float16},  {file::DT_BFLOAT16, DType::BFloat16},
      {file::DT_INT8, DType::Int8},     {file::DT_UINT8, DType::UInt8},
      {file::DT_INT16, DType::Int16},   {file::DT_UINT16, DType::UInt16},
      {file::DT_INT32, DType::Int32},   {file::DT_UINT32, DType::UInt32},
      {file::DT_INT64, DType::Int64},   {file::DT_BOOL, DType::Bool},
      {file::DT_QINT8, DType::Int8},    {file::DT_QUINT8, DType::UInt8},
      {file::DT_QINT16, DType::Int16},  {file::DT_QUINT16, DType::UInt16},
      {file::DT_QINT32, DType::Int32},
  };
  for (const auto& [known, type] : kTypes) {
    if (known == code) return type;
  }
  return std::nullopt;
}

Shape shapeOf(const file::Shape& shape) {
  Shape sizes;
  for (const auto& dim : shape.dim()) sizes.push_back(std::max(dim.size(), kUnknown));
  return sizes;
}

// A short list is filled up with its last value, or with zeros.
template <class T, class List>
HostTensor fromList(const Shape& shape, const List& list) {
  const int64_t count = elementCount(shape);
  require(list.size() <= count, "found ", list.size(), " values for the shape ", shape);
  HostTensor tensor(dtypeOf<T>(), shape);
  T* values = tensor.values<T>().data();
  std::fill(std::copy(list.begin(), list.end(), values), values + count,
            list.empty() ? T() : static_cast<T>(list[list.size() - 1]));
  return tensor;
}

// Undefined for strings and other types that hold no numbers.
HostTensor tensorOf(const file::Tensor& given) {
  const std::optional<DType> type = typeOfCode(given.dtype());
  if (!type) return {};
  const Shape shape = shapeOf(given.tensor_shape());
  if (const std::string& bytes = given.tensor_content(); !bytes.empty()) {
    return HostTensor::fromBytes(*type, shape, bytes.data(), bytes.size());
  }
  if (isStorageOnly(*type)) {
    return {*type, shape, fromList<uint16_t>(shape, given.half_val()).storage()};
  }
  switch (*type) {
    case DType::Float32:
      return fromList<float>(shape, given.float_val());
    case DType::Float64:
      return fromList<double>(shape, given.double_val());
    case DType::Int64:
      return fromList<int64_t>(shape, given.int64_val());
    case DType::UInt32:
      return fromList<uint32_t>(shape, given.uint32_val());
    case DType::Bool:
      return fromList<bool>(shape, given.bool_val());
    default:
      return fromList<int32_t>(shape, given.int_val()).converted(*type);
  }
}

void addTensorAttribute(NodeDef& node, const std::string& key, const HostTensor& tensor) {
  if (node.op == "Const") {
    node.value = tensor;
  } else if (tensor) {
    constexpr int64_t kLongest = 1 << 16;
    require(tensor.count() <= kLongest, "the attribute '", key, "' has too many values");
    for (const double number : tensor.toDoubles()) node.attributes.add(key, number);
  }
}

void addAttribute(NodeDef& node, const std::string& key, const file::Value& value) {
  Settings& attributes = node.attributes;

  if (value.has_s()) attributes.add(key, value.s());
  if (value.has_i()) attributes.add(key, static_cast<double>(value.i()));
  if (value.has_f()) attributes.add(key, value.f());
  if (value.has_b()) attributes.add(key, value.b() ? 1.0 : 0.0);
  if (value.has_type()) attributes.add(key, static_cast<double>(value.type()));
  for (const int64_t number : value.list().i()) attributes.add(key, static_cast<double>(number));
  for (const float number : value.list().f()) attributes.add(key, number);
  if (value.has_tensor()) addTensorAttribute(node, key, tensorOf(value.tensor()));
  if (key == "shape" && value.has_shape() && !value.shape().unknown_rank()) {
    node.shape = shapeOf(value.shape());
  }
}

Source sourceOf(const std::string& input) {
  const size_t colon = input.rfind(':');
  if (colon == std::string::npos) return {input};
  size_t output = 0;
  const char* end = input.data() + input.size();
  const auto [stop, error] = std::from_chars(input.data() + colon + 1, end, output);
  if (error != std::errc() || stop != end) return {input};
  return {input.substr(0, colon), output};
}

NodeDefs nodesOf(const file::Graph& graph) {
  require(graph.node_size() > 0, "expected a TensorFlow graph, found no nodes");
  NodeDefs nodes;
  for (const file::Node& given : graph.node()) {
    NodeDef& node = nodes.emplace_back(NodeDef{given.name(), given.op()});
    require(!node.name.empty() && !node.op.empty(), "expected a name and an op in node ",
            nodes.size(), " of the graph");
    for (const std::string& input : given.input()) {
      if (input.starts_with('^')) {
        node.controls.push_back(input.substr(1));
      } else {
        node.inputs.push_back(sourceOf(input));
      }
    }
    std::map<std::string, const file::Value*> attributes;  // the last of each key
    for (const auto& attribute : given.attr()) attributes[attribute.key()] = &attribute.value();
    withContext([&] { return node.describe(); },
                [&] {
                  for (const auto& [key, value] : attributes) addAttribute(node, key, *value);
                });
  }
  return nodes;
}

// A file that is cut between two nodes is still a graph, but of another model. It lacks the records
// that follow the nodes, and mostly the readers of some weights too.
void checkNotCut(const NodeDefs& nodes) {
  std::set<std::string_view> read;
  for (const NodeDef& node : nodes) {
    for (const Source& source : node.inputs) read.insert(source.node);
    read.insert(node.controls.begin(), node.controls.end());
  }
  const auto isUnread = [&](const NodeDef& node) {
    return node.op == "Const" && !read.contains(node.name);
  };
  require(!isUnread(nodes.back()), "the file is cut short: it ends with ", nodes.back().describe(),
          ", which nothing reads");
  if (const auto unread = std::ranges::find_if(nodes, isUnread); unread != nodes.end()) {
    logWarning(text("the graph may be cut short: nothing reads ", unread->describe()));
  }
}

}  // namespace

NodeDefs readFrozenGraph(std::string_view bytes, bool standsAlone) {
  file::Graph graph;
  parseProtobuf(bytes, graph, "not a frozen TensorFlow graph");
  NodeDefs nodes = nodesOf(graph);
  if (standsAlone && !graph.has_library() && !graph.has_versions()) checkNotCut(nodes);
  // TensorFlow may strip this default. OpenCV's text graphs drop the attribute to mean false.
  for (NodeDef& node : nodes) {
    if (node.op.starts_with("FusedBatchNorm") && !node.attributes.has("is_training")) {
      node.attributes.add("is_training", 1.0);
    }
  }
  return nodes;
}

NodeDefs readTextGraph(std::string_view bytes) {
  FirstTextError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(limits::kNesting);
  file::Graph graph;
  // Merging lets a field be given twice, as TensorFlow's own reader does.
  const std::string plain = plainText(bytes);
  const bool parsed = parser.MergeFromString(plain, &graph);
  require(parsed, "the text graph, ", error.description(), "; ", describeOpening(plain));
  return nodesOf(graph);
}

DType typeAttribute(const NodeDef& node, std::string_view key, DType fallback) {
  if (!node.attributes.has(key)) return fallback;
  const int64_t code = node.attributes.integer(key);
  const std::optional<DType> type = typeOfCode(code);
  require(type.has_value(), "expected a type of numbers for '", key, "', found ",
          file::DataType_Name(static_cast<file::DataType>(code)));
  return *type;
}

}  // namespace saker::tensorflow
