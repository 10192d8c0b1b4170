// Calibrating a Net, and OpenCV's Net::quantize on top of that.
#include <utility>

#include "dnn/access.hpp"
#include "dnn/calibration.hpp"
#include "graph/builder.hpp"
#include "mats.hpp"

namespace saker::dnn {
namespace {

static_assert(static_cast<int>(CalibrationMethod::SquaredError) ==
              static_cast<int>(RangeMethod::SquaredError));
static_assert(static_cast<int>(CalibrationStage::Budget) ==
              static_cast<int>(saker::CalibrationStage::Budget));

CalibrationRequest requestFor(const CalibrationOptions& options) {
  const auto progress = [&options](saker::CalibrationStage stage, int64_t done, int64_t total) {
    constexpr std::array kCounted{"samples", "layers", "trials"};
    if (options.progress) {
      options.progress(static_cast<CalibrationStage>(stage), done, total);
    } else {
      logInfo(text("calibrating: ", done, " ", kCounted[static_cast<size_t>(stage)], " done"));
    }
  };
  return {.method = static_cast<RangeMethod>(options.method),
          .percentile = options.percentile,
          .perChannel = options.perChannel,
          .measuresLayers = options.measureLayers,
          .budget = options.errorBudget,
          .mostSetAside = options.maxSamplesSetAside,
          .progress = progress};
}

HostTensor sampleOf(const cv::Mat& blob, const GraphPort* port) {
  if (blob.dims == 0) return {DType::Float32, {0}};
  const Layout layout = layoutOf(blob);
  const HostTensor values(layout.type, layout.shape);
  copyElements(blob.data, layout, values.data(), values.layout());
  return port != nullptr ? values.reshaped(shapeForInput(layout.shape, *port)) : values;
}

const Int8Scheme& calibratedScheme(const Net& net) {
  Net handle = net;
  const auto& scheme = detail::Access::networkOf(handle).settings().options.int8;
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

CalibrationReport detail::calibrateFrom(Net& net, const NextSample& next,
                                        const CalibrationOptions& options,
                                        const std::map<std::string, ShapeRange>& allowed) {
  Network& network = Access::networkOf(net);
  CompileOptions given = network.settings().options;
  given.shapeRanges.insert(allowed.begin(), allowed.end());
  Calibration found = calibrateGraph(network.graph(), given, next, requestFor(options));

  NetSettings settings = network.settings();
  settings.options.int8 = std::make_shared<const Int8Scheme>(std::move(found.scheme));
  network.configure(settings);
  net.enableInt8(true);

  CalibrationReport report{found.samples, found.samplesSetAside, found.errorOfAll, found.error};
  for (const LayerHarm& harm : found.layers) {
    const std::string& name = network.graph().layers[harm.layer].name;
    report.layers.push_back({name, harm.error, harm.share, harm.isInt8});
  }
  return report;
}

CalibrationReport calibrate(Net& net, const SampleCallback& next,
                            const CalibrationOptions& options) {
  require(next != nullptr, "calibration needs samples, but the callback is empty");
  const std::vector<GraphPort>& ports = detail::Access::networkOf(net).graph().inputs;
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
  return detail::calibrateFrom(net, nextSample, options);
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
  const size_t inputs = std::max<size_t>(detail::Access::networkOf(*this).graph().inputs.size(), 1);
  std::vector<std::vector<cv::Mat>> samples((blobs.size() + inputs - 1) / inputs);
  for (size_t i = 0; i < blobs.size(); ++i) samples[i / inputs].push_back(blobs[i]);

  Net copy = share();
  calibrate(copy, samples, {.perChannel = perChannel});
  if (inputsDtype == CV_32F && outputsDtype == CV_32F) return copy;

  const Network& calibrated = detail::Access::networkOf(copy);
  Graph graph = calibrated.graph();
  if (inputsDtype == CV_8S) takeInt8Inputs(graph, calibratedScheme(copy));
  if (outputsDtype == CV_8S) giveInt8Outputs(graph, calibratedScheme(copy));
  Net narrow = detail::Access::makeNet(std::move(graph), Precision::Int8);
  detail::Access::filesOf(narrow) = detail::Access::filesOf(*this);
  if (calibrated.settings().device == Device::Cuda) {
    narrow.setPreferableBackend(DNN_BACKEND_CUDA);
  }
  detail::Access::networkOf(narrow).configure(calibrated.settings());
  return narrow;
}

void Net::getInputDetails(std::vector<float>& scales, std::vector<int>& zeropoints) const {
  listScales(calibratedScheme(*this).inputRanges, scales, zeropoints);
}

void Net::getOutputDetails(std::vector<float>& scales, std::vector<int>& zeropoints) const {
  listScales(calibratedScheme(*this).outputRanges, scales, zeropoints);
}

}  // namespace saker::dnn
