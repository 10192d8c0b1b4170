// Verifies a .tflite file and checks its indices.
#include "tflite/model_file.hpp"

#include <algorithm>

#include "core/limits.hpp"
#include "import/files.hpp"
#include "tflite/flat_lists.hpp"

namespace saker::tflite {
namespace {

std::string stringOf(const flatbuffers::String* string) {
  if (string == nullptr) return {};
  ImportBudget::spend(string->size());
  return string->str();
}

const schema::Model& verifiedModel(std::string_view file) {
  constexpr size_t kHeaderBytes = 8;
  constexpr uint32_t kVersion = 3;
  require(!file.starts_with("PK\x03\x04") && !file.starts_with({"\0\0PK", 4}),
          "expected a TFLite model, found a zip archive, as MediaPipe's .task files are: unpack "
          "the models from it");
  require(file.size() >= kHeaderBytes && schema::ModelBufferHasIdentifier(file.data()),
          "not a TFLite model, which has 'TFL3' at byte 4; ", describeOpening(file));
  // Only weights can lie beyond the 2 GB of a FlatBuffer.
  const size_t size = std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.data()), size,
                                 limits::kNesting, limits::kTensors);
  require(schema::VerifyModelBuffer(verifier), "the TFLite model is cut short or damaged: not all ",
          "of its tables and lists lie within its ", file.size(), " bytes");
  const schema::Model& model = *schema::GetModel(file.data());
  require(model.version() == kVersion, "expected version ", kVersion,
          " of the TFLite format, found ", model.version());
  return model;
}

class FileReader {
 public:
  explicit FileReader(std::string_view file)
      : file_(file),
        model_(verifiedModel(file)),
        codes_(tablesOf(model_.codes())),
        buffers_(tablesOf(model_.buffers())),
        subgraphs_(tablesOf(model_.subgraphs())) {}

  std::vector<Subgraph> read() const {
    require(!subgraphs_.empty(), "the model has no graph");
    std::vector<Subgraph> subgraphs;
    for (const schema::Subgraph* source : subgraphs_) subgraphs.push_back(readSubgraph(*source));
    return subgraphs;
  }

 private:
  std::string_view bytesAt(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset,
                           uint64_t size) const {
    // Writers put 1 for the offset of no bytes.
    if (offset > 1) {
      require(offset <= file_.size() && size <= file_.size() - offset,
              "the file is cut short: ", "expected ", size, " bytes at offset ", offset,
              ", but it has ", file_.size());
      return file_.substr(offset, size);
    }
    if (inside == nullptr) return {};
    return {reinterpret_cast<const char*>(inside->data()), inside->size()};
  }

  std::string_view bufferAt(size_t index) const {
    require(index < buffers_.size(), "it has buffer ", index, ", but the file has ",
            buffers_.size());
    const schema::Buffer& buffer = *buffers_[index];
    return bytesAt(buffer.data(), buffer.offset(), buffer.size());
  }

  static void readQuantization(const schema::Quantization& source, TensorDef& tensor) {
    require(source.scheme() == 0, "its quantisation is of the unsupported kind ", source.scheme(),
            ": expected one scale, or one for each channel");
    const std::vector<float> scales = listOf<float>(source.scales());
    // Converters leave scales on floats, and scales of 0 on plain integers.
    if (std::ranges::count(scales, 0.0F) == std::ssize(scales) || !isInteger(tensor.type())) return;
    tensor.scales = scales;
    tensor.zeroPoints = listOf(source.zero_points());
    tensor.scaledAxis = source.axis();
    if (tensor.zeroPoints.size() == 1)
      tensor.zeroPoints.resize(scales.size(), tensor.zeroPoints[0]);
    require(tensor.zeroPoints.size() == scales.size(), "expected a zero point for each of ",
            scales.size(), " scales, found ", tensor.zeroPoints.size());
    for (const float scale : scales) {
      require(std::isfinite(scale) && scale >= 0, "expected a positive scale, found ", scale);
    }
  }

  void readTensor(const schema::Tensor& source, TensorDef& tensor) const {
    tensor.shape = listOf(source.shape());
    elementCount(tensor.shape);  // fails on impossible sizes
    tensor.openShape = listOf(source.open_shape());
    if (tensor.openShape.empty()) tensor.openShape = tensor.shape;
    require(tensor.openShape.size() == tensor.shape.size(), "its shape ", tensor.shape,
            " does not fit its signature ", tensor.openShape);
    require(source.external_buffer() == 0, "weights in another file are unsupported");
    if (source.buffer() != 0) tensor.bytes = bufferAt(source.buffer());
    if (source.quantization() != nullptr) readQuantization(*source.quantization(), tensor);
  }

  static Ints tensorIndices(const flatbuffers::Vector<int32_t>* list, const Subgraph& graph,
                            int64_t least = 0) {
    Ints indices = listOf(list);
    for (const int64_t index : indices) {
      require(index >= least && index < std::ssize(graph.tensors), "it names tensor ", index,
              ", but the graph has ", graph.tensors.size());
    }
    return indices;
  }

  OperatorDef readOperator(const schema::Operator& source, const Subgraph& graph) const {
    require(source.code() < codes_.size(), "it is of kind ", source.code(), ", but the file lists ",
            codes_.size());
    const schema::OperatorCode& code = *codes_[source.code()];
    const auto builtin = std::max(code.builtin(), schema::Builtin{code.small_builtin()});
    OperatorDef op{.type = schema::EnumNameBuiltin(builtin),
                   .isCustom = builtin == schema::Builtin::CUSTOM,
                   .version = code.version(),
                   .inputs = tensorIndices(source.inputs(), graph, kNoTensor),
                   .outputs = tensorIndices(source.outputs(), graph),
                   .customOptions = bytesAt(source.custom_options(), source.custom_options_offset(),
                                            source.custom_options_size()),
                   .source = &source};
    if (op.type.empty()) op.type = text("builtin ", static_cast<int>(builtin));
    if (op.isCustom) op.type = stringOf(code.custom_name());
    while (!op.inputs.empty() && op.inputs.back() == kNoTensor) op.inputs.pop_back();
    const schema::Composite* composite = source.more_options_as_Composite();
    if (builtin == schema::Builtin::STABLEHLO_COMPOSITE && composite != nullptr) {
      require(composite->subgraph() > 0 && composite->subgraph() < std::ssize(subgraphs_),
              "it stands for subgraph ", composite->subgraph(), ", but the file has ",
              subgraphs_.size());
      op.decomposition = composite->subgraph();
    }
    return op;
  }

  Subgraph readSubgraph(const schema::Subgraph& source) const {
    Subgraph graph;
    for (const schema::Tensor* each : tablesOf(source.tensors())) {
      ImportBudget::spend(sizeof(TensorDef));
      TensorDef tensor{.name = stringOf(each->name()), .source = each};
      withContext([&] { return text("tensor ", graph.tensors.size(), " '", tensor.name, "'"); },
                  [&] { readTensor(*each, tensor); });
      graph.tensors.push_back(std::move(tensor));
    }
    withContext([] { return "the list of inputs and outputs"; },
                [&] {
                  graph.inputs = tensorIndices(source.inputs(), graph);
                  graph.outputs = tensorIndices(source.outputs(), graph);
                });
    for (const schema::Operator* each : tablesOf(source.operators())) {
      ImportBudget::spend(sizeof(OperatorDef));
      graph.operators.push_back(withContext([&] { return text("op ", graph.operators.size()); },
                                            [&] { return readOperator(*each, graph); }));
    }
    return graph;
  }

  std::string_view file_;
  const schema::Model& model_;
  std::vector<const schema::OperatorCode*> codes_;
  std::vector<const schema::Buffer*> buffers_;
  std::vector<const schema::Subgraph*> subgraphs_;
};

}  // namespace

DType TensorDef::type() const {
  using enum schema::ElementType;
  constexpr std::pair<schema::ElementType, DType> kTypes[] = {
      {FLOAT32, DType::Float32}, {FLOAT16, DType::Float16}, {BFLOAT16, DType::BFloat16},
      {FLOAT64, DType::Float64}, {BOOL, DType::Bool},       {INT4, DType::Int8},
      {INT8, DType::Int8},       {INT16, DType::Int16},     {INT32, DType::Int32},
      {INT64, DType::Int64},     {UINT8, DType::UInt8},     {UINT16, DType::UInt16},
      {UINT32, DType::UInt32},   {UINT64, DType::UInt64}};
  for (const auto& [inFile, ours] : kTypes) {
    if (inFile != source->type()) continue;
    require(inFile != INT4 || isConstant(), "expected INT4 in weights only, found it in '", name,
            "'");
    return ours;
  }
  const std::string_view known = schema::EnumNameElementType(source->type());
  fail("the tensor '", name, "' has the unsupported type ",
       known.empty() ? text(static_cast<int>(source->type())) : std::string(known));
}

bool TensorDef::isConstant() const {
  return !bytes.empty() || source->sparsity() != nullptr || elementCount(shape) == 0;
}

std::vector<Subgraph> readSubgraphs(std::string_view bytes) { return FileReader(bytes).read(); }

}  // namespace saker::tflite
