// Reads TensorFlow's binary and text graphs.
#include "tensorflow/graph_def.hpp"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "core/letters.hpp"
#include "core/limits.hpp"
#include "import/files.hpp"
#include "import/first_text_error.hpp"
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
  if (value.has_func()) attributes.add(key, value.func().name());
  // An attribute that a function takes from its caller is an error where it is read.
  if (value.has_placeholder()) attributes.add(key, "$" + value.placeholder());
  for (const std::string& word : value.list().s()) attributes.add(key, word);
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

NodeDefs nodesOf(const google::protobuf::RepeatedPtrField<file::Node>& listed, bool isText) {
  NodeDefs nodes;
  for (const file::Node& given : listed) {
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
    // TensorFlow may strip this default. OpenCV's text graphs drop the attribute to mean false.
    if (!isText && node.op.find("FusedBatchNorm") != std::string::npos &&
        !node.attributes.has("is_training")) {
      node.attributes.add("is_training", 1.0);
    }
    if (isText && isLstm(node)) node.attributes.add(std::string(kHiddenFirst), 1.0);
  }
  return nodes;
}

// For each op with several named outputs, their names. Other ops have one output, or one list.
using OutputNames = std::map<std::string, std::vector<std::string>, std::less<>>;

OutputNames outputNamesOf(const file::Graph& graph) {
  OutputNames names{{"Switch", {"output_false", "output_true"}},
                    {"Merge", {"output", "value_index"}}};
  for (const char* op : {"BlockLSTM", "BlockLSTMV2", "LSTMBlockCell"}) {
    names[op] = {"i", "cs", "f", "o", "ci", "co", "h"};
  }
  for (const char* op :
       {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "_FusedBatchNormEx"}) {
    names[op] = {"y",
                 "batch_mean",
                 "batch_variance",
                 "reserve_space_1",
                 "reserve_space_2",
                 "reserve_space_3"};
  }
  for (const file::Function& function : graph.library().function()) {
    std::vector<std::string>& outputs = names[function.signature().name()];
    for (const auto& output : function.signature().output_arg()) outputs.push_back(output.name());
  }
  return names;
}

FunctionDef functionOf(const file::Function& given, const OutputNames& outputNames, bool isText) {
  FunctionDef function{.nodes = nodesOf(given.node_def(), isText)};
  for (const auto& argument : given.signature().input_arg()) {
    function.arguments.push_back(argument.name());
  }
  std::map<std::string_view, std::string_view> ops;
  for (const NodeDef& node : function.nodes) ops[node.name] = node.op;
  // In a function, an output is spelled as node:name:index.
  const auto numbered = [&](const Source& source) {
    std::string_view name = source.node;
    const std::string_view node = takeUntil(name, ':');
    const auto names = outputNames.find(ops.contains(node) ? ops[node] : "");
    if (names == outputNames.end()) return Source{std::string(node), source.output};
    const size_t place = std::ranges::find(names->second, name) - names->second.begin();
    return Source{std::string(node), place + source.output};
  };
  for (NodeDef& node : function.nodes) {
    for (Source& source : node.inputs) source = numbered(source);
  }
  std::map<std::string, std::string> results;
  for (const auto& result : given.ret()) results[result.key()] = result.value();
  for (const auto& output : given.signature().output_arg()) {
    require(results.contains(output.name()), "nothing writes its result '", output.name(), "'");
    function.results.push_back(numbered(sourceOf(results[output.name()])));
  }
  return function;
}

GraphDef graphOf(const file::Graph& given, bool isText) {
  require(given.node_size() > 0, "expected a TensorFlow graph, found no nodes");
  GraphDef graph{nodesOf(given.node(), isText)};
  const OutputNames outputNames = outputNamesOf(given);
  for (const file::Function& function : given.library().function()) {
    const std::string& name = function.signature().name();
    withContext([&] { return text("function '", name, "'"); },
                [&] { graph.functions[name] = functionOf(function, outputNames, isText); });
  }
  return graph;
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

bool isLstm(const NodeDef& node) {
  return node.op.starts_with("BlockLSTM") || node.op == "LSTMBlockCell";
}

GraphDef readFrozenGraph(std::string_view bytes, bool standsAlone) {
  file::Graph given;
  parseProtobuf(bytes, given, "not a frozen TensorFlow graph");
  GraphDef graph = graphOf(given, false);
  if (standsAlone && !given.has_library() && !given.has_versions()) checkNotCut(graph.nodes);
  return graph;
}

GraphDef readTextGraph(std::string_view bytes) {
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
  return graphOf(graph, true);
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
