// Calibrating a Net, and OpenCV's Net::quantize on top of that.
#include "saker/dnn/int8.hpp"

#include <utility>

#include "graph/builder.hpp"
#include "inference/mats.hpp"
#include "net/net_impl.hpp"

namespace saker::dnn {
namespace {

HostTensor sampleOf(const cv::Mat& blob, const GraphPort* port) {
  if (blob.dims == 0) return {DType::Float32, {0}};
  const Layout layout = layoutOf(blob);
  const HostTensor values(layout.type, layout.shape);
  copyElements(blob.data, layout, values.data(), values.layout());
  return port != nullptr ? values.reshaped(shapeForInput(layout.shape, *port)) : values;
}

const Int8Scheme& calibratedScheme(const Net& net) {
  const auto& scheme = detail::Access::loaded(net).model.scales;
  require(scheme && scheme->isCalibrated(), "the network has no scales: calibrate it first");
  return *scheme;
}

void listScales(const std::vector<ValueRange>& ranges, std::vector<float>& scales,
                std::vector<int>& zeroPoints) {
  scales.clear();
  zeroPoints.clear();
  for (const ValueRange& range : ranges) {
    scales.push_back(range.shifted().scale);
    zeroPoints.push_back(range.shifted().zeroPoint);
  }
}

void takeInt8Inputs(Graph& graph, const Int8Scheme& scheme) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    GraphPort& port = graph.inputs[i];
    if (graph.info(port.value).type != DType::Float32) continue;
    const ValueId narrow = graph.addValue({DType::Int8, graph.info(port.value).shape, {}});
    const ops::Dequantize op{scheme.inputRanges[i].shifted()};
    graph.nodes.insert(graph.nodes.begin(),
                       {op, {narrow}, {std::exchange(port.value, narrow)}, {}});
    port.storedType = DType::Int8;
    graph.tensors[port.name] = port;
  }
}

void giveInt8Outputs(Graph& graph, const Int8Scheme& scheme) {
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    GraphPort& port = graph.outputs[i];
    if (graph.info(port.value).type != DType::Float32) continue;
    port.value = Builder(graph).add(ops::Quantize{scheme.outputRanges[i].shifted()}, {port.value});
    port.storedType = DType::Int8;
    graph.tensors[port.name] = port;
  }
}

}  // namespace

CalibrationReport calibrate(Net& net, const SampleCallback& next,
                            const CalibrationOptions& options) {
  require(next != nullptr, "calibration needs samples, but the callback is empty");
  auto& network = detail::Access::loaded(net);
  const std::vector<GraphPort>& ports = network.graph().inputs;
  int64_t number = 0;
  const auto nextSample = [&]() -> std::optional<CalibrationSample> {
    std::vector<cv::Mat> blobs;
    if (!next(blobs)) return {};
    CalibrationSample sample{text(number++)};
    for (size_t i = 0; i < blobs.size(); ++i) {
      sample.inputs.push_back(sampleOf(blobs[i], i < ports.size() ? &ports[i] : nullptr));
    }
    return sample;
  };
  LoadedModel model = network.model;
  CalibrationReport report = calibrateModel(model, network.options, nextSample, options);
  network.set(network.model.scales, model.scales);
  if (options.precision == Precision::Fp8 || model.precision == Precision::Fp8) {
    network.set(network.model.precision, options.precision);
  }
  net.enableInt8(true);
  return report;
}

Net Net::quantize(cv::InputArrayOfArrays calibData, int inputsDtype, int outputsDtype,
                  bool perChannel) {
  for (const int depth : {inputsDtype, outputsDtype}) {
    require(depth == CV_32F || depth == CV_8S,
            "a quantised network takes and gives CV_32F or CV_8S, found the depth ", depth);
  }
  std::vector<cv::Mat> blobs;
  if (calibData.isMatVector() || calibData.isUMatVector()) {
    calibData.getMatVector(blobs);
  } else if (!calibData.empty()) {
    blobs.push_back(calibData.getMat());
  }
  const size_t inputs = std::max<size_t>(impl_->loaded().graph().inputs.size(), 1);
  std::vector<std::vector<cv::Mat>> samples((blobs.size() + inputs - 1) / inputs);
  for (size_t i = 0; i < blobs.size(); ++i) samples[i / inputs].push_back(blobs[i]);

  Net copy = share();
  calibrate(copy, samples, {.perChannel = perChannel});
  if (inputsDtype == CV_32F && outputsDtype == CV_32F) return copy;

  const Impl& calibrated = copy.impl_->loaded();
  Graph graph = calibrated.graph();
  if (inputsDtype == CV_8S) takeInt8Inputs(graph, calibratedScheme(copy));
  if (outputsDtype == CV_8S) giveInt8Outputs(graph, calibratedScheme(copy));
  LoadedModel model = calibrated.model;
  model.setGraph(std::make_shared<const Graph>(std::move(graph)));
  model.precision = Precision::Int8;
  Net narrow = detail::Access::makeNet(std::move(model));
  narrow.impl_->options = calibrated.options;
  narrow.impl_->preferences = calibrated.preferences;
  return narrow;
}

void Net::getInputDetails(std::vector<float>& scales, std::vector<int>& zeropoints) const {
  listScales(calibratedScheme(*this).inputRanges, scales, zeropoints);
}

void Net::getOutputDetails(std::vector<float>& scales, std::vector<int>& zeropoints) const {
  listScales(calibratedScheme(*this).outputRanges, scales, zeropoints);
}

}  // namespace saker::dnn
