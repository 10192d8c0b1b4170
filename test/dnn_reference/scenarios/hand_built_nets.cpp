// Building networks, what can be asked about them, and replacing their weights.
#include "layer_helpers.hpp"
#include "toy_models/toy_models.hpp"

namespace {

Net residualNet() {
  Net net;
  net.setInputsNames({"image"});
  append(net, "conv1", "Convolution", "kernel_size=3 num_output=4 pad=1",
         {uniform({4, 3, 3, 3}), uniform({1, 4})});
  append(net, "norm", "BatchNorm", "", {uniform({1, 4}), uniform({1, 4}, 1, 2)});
  const int relu = append(net, "relu", "ReLU");
  const int conv = append(net, "conv2", "Convolution", "kernel_size=3 num_output=4 pad=1 group=4",
                          {uniform({4, 1, 3, 3})});
  const int sum = append(net, "sum", "Eltwise", "", {}, {{relu, 0}, {conv, 0}});
  append(net, "side", "Sigmoid");
  append(net, "up", "Deconvolution", "kernel_size=2 num_output=2 stride=2", {uniform({4, 2, 2, 2})},
         {{sum, 0}});
  append(net, "pool", "Pooling", "pool=max kernel_size=4 stride=4");
  append(net, "fc", "InnerProduct", "num_output=5", {uniform({5, 32}), uniform({1, 5})});
  append(net, "prob", "Softmax", "axis=1");
  return net;
}

void describeLayers(Results& results, const Net& net) {
  results.addText("names", toString(net.getLayerNames()));
  results.addText("outputs", toString(net.getUnconnectedOutLayersNames()));
  results.addText("their ids", toString(net.getUnconnectedOutLayers()));
  std::vector<cv::String> types;
  net.getLayerTypes(types);
  results.addText("types", toString(types));
  for (const cv::String& name : net.getLayerNames()) {
    const cv::Ptr<Layer> layer = net.getLayer(name);
    results.addText(name, layer->name + " " + layer->type);
    results.addText("count", std::to_string(net.getLayersCount(layer->type)));
    for (const cv::Ptr<Layer>& input : net.getLayerInputs(net.getLayerId(name))) {
      results.addText("input of " + name, input->type);
    }
    for (const cv::Mat& blob : layer->blobs) results.add("blob of " + name, blob);
  }
}

void describeCosts(Results& results, const Net& net, const MatShape& input) {
  std::vector<int> ids;
  std::vector<MatShapes> inputs;
  std::vector<MatShapes> outputs;
  net.getLayersShapes(input, ids, inputs, outputs);
  for (const int id : ids) {
    const std::string what = "layer " + std::to_string(id);
    for (const MatShape& shape : inputs[id]) results.addText(what + " reads", toString(shape));
    for (const MatShape& shape : outputs[id]) results.addText(what + " gives", toString(shape));
    results.addText(what + " computes", std::to_string(net.getFLOPS(id, input)));
  }
  MatShapes read;
  MatShapes given;
  net.getLayerShapes(input, 1, read, given);
  results.addText("one layer", toString(read[0]) + toString(given[0]));
  std::vector<size_t> weights;
  std::vector<size_t> blobs;
  net.getMemoryConsumption(input, ids, weights, blobs);
  results.addText("memory", toString(weights) + toString(blobs));
  net.getMemoryConsumption(input, weights[0], blobs[0]);
  net.getMemoryConsumption(1, input, weights[1], blobs[1]);
  results.addText("totals",
                  toString(weights) + toString(blobs) + std::to_string(net.getFLOPS(input)));
}

SCENARIO(ResidualNetByHand) {
  results.addText("empty", Net().empty() ? "yes" : "no");
  Net net = residualNet();
  describeLayers(results, net);
  describeCosts(results, net, {2, 3, 8, 8});
  results.addText("input", std::to_string(net.getLayer(0)->outputNameToIndex("image")));
  results.addText("no input", std::to_string(net.getLayer(0)->outputNameToIndex("im_info")));
  for (const int batch : {2, 1}) {
    net.setInput(uniform({batch, 3, 8, 8}), "image");
    results.add("last", net.forward(), 1e-5);
    std::vector<cv::Mat> outputs;
    net.forward(outputs, net.getUnconnectedOutLayersNames());
    for (const cv::Mat& output : outputs) results.add("each", output, 1e-5);
  }
}

SCENARIO(LayersWithSeveralOutputs) {
  Net net;
  const int parts = append(net, "parts", "Slice", "axis=1 slice_point=1,3");
  const int halves = append(net, "halves", "Slice", "axis=2", {}, {{parts, 1}});
  append(net, "sum", "Eltwise", "", {}, {{halves, 0}, {halves, 1}});
  const int pool = append(net, "pool", "Pooling", "kernel_size=2 stride=2", {}, {{parts, 2}});
  append(net, "unpool", "MaxUnpool",
         "pool_k_w=2 pool_k_h=2 pool_stride_w=2 pool_stride_h=2 pool_pad_w=0 pool_pad_h=0", {},
         {{pool, 0}, {pool, 1}});
  const int copies = append(net, "copies", "Split", "", {}, {{parts, 0}});
  LayerParams constant = parsedParams("", {uniform({1, 2, 4, 6})});
  const int fixed = net.addLayer("fixed", "Const", constant);
  append(net, "joined", "Concat", "", {}, {{copies, 0}, {fixed, 0}, {copies, 1}});
  net.setInput(uniform({1, 6, 4, 6}));
  std::vector<cv::Mat> outputs;
  net.forward(outputs, std::vector<cv::String>{"sum", "unpool", "joined"});
  for (const cv::Mat& output : outputs) results.add("output", output, 1e-6);

  Net thirds;
  append(thirds, "parts", "Slice", "axis=3 num_split=3");
  thirds.setInput(uniform({1, 6, 4, 6}));
  thirds.forward(outputs, "parts");
  for (const cv::Mat& output : outputs) results.add("third", output);
}

SCENARIO(ConnectingByNameAndRegisteringOutputs) {
  Net net;
  net.setInputsNames({"left", "right"});
  net.setInputShape("left", {2, 3});
  LayerParams none;
  const int tanh = net.addLayer("tanh", "TanH", CV_32F, none);
  const int product = append(net, "product", "Eltwise", "operation=prod", {}, {{0, 0}, {tanh, 0}});
  net.addLayer("abs", "AbsVal", none);
  net.connect(0, 1, tanh, 0);
  net.connect("product", "abs");
  results.addText("own", std::to_string(net.registerOutput("tanh", tanh, 0)));
  results.addText("new", std::to_string(net.registerOutput("answer", product, 0)));
  results.addText("outputs", toString(net.getUnconnectedOutLayersNames()));
  net.setInput(uniform({2, 3}), "left");
  net.setInput(uniform({2, 3}, -2, 2), "right");
  for (const char* name : {"", "abs", "tanh"}) results.add(name, net.forward(name), 1e-6);

  addWhetherItThrows(results, "same name", [&] { net.addLayer("abs", "ReLU", none); });
  addWhetherItThrows(results, "backwards", [&] { net.connect(product, 0, tanh, 1); });
  addWhetherItThrows(results, "twice", [&] { net.connect(0, 0, tanh, 0); });
  addWhetherItThrows(results, "again", [&] { net.connect(0, 1, tanh, 0); });
  addWhetherItThrows(results, "no layer", [&] { net.getLayer(99); });
  addWhetherItThrows(results, "no blob", [&] { net.getParam(tanh); });
}

SCENARIO(ReplacingWeightsByHand) {
  Net net = residualNet();
  net.setParam("conv2", 0, uniform({4, 1, 3, 3}, 0, 1));
  net.getParam("conv1", 1) *= 3;
  net.getLayer("fc")->blobs[1] = uniform({1, 5}, 0, 2);
  net.setInput(uniform({1, 3, 8, 8}));
  results.add("output", net.forward("side"), 1e-5);
  results.add("read back", net.getParam("conv2"));
}

std::string caffeBlob(const MatShape& sizes, float low) {
  const auto block = [](int field, const std::string& content) {
    std::string bytes(1, static_cast<char>(field * 8 + 2));
    size_t size = content.size();
    for (; size >= 128; size >>= 7) bytes += static_cast<char>(size % 128 + 128);
    return bytes + static_cast<char>(size) + content;
  };
  const cv::Mat values = uniform(sizes, low, 1);
  return block(7, block(7, block(1, {sizes.begin(), sizes.end()})) +
                      block(5, {values.ptr<char>(), values.total() * sizeof(float)}));
}

// Its name and blobs take under 128 bytes.
std::string caffeWeights(const std::string& name, const std::string& blobs) {
  const std::string layer = "\n" + std::string(1, static_cast<char>(name.size())) + name + blobs;
  return "\xA2\x06" + std::string(1, static_cast<char>(layer.size())) + layer;
}

SCENARIO(ALoadedCaffeNet) {
  Net net = readNetFromCaffe(
      bufferOf(R"(input: "data"
        layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
                convolution_param { num_output: 2 kernel_size: 2 } }
        layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" }
        layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
        layer { name: "both" type: "Concat" bottom: "conv" bottom: "conv" top: "both" })"),
      bufferOf(
          caffeWeights("conv", caffeBlob({2, 1, 2, 2}, -1) + caffeBlob({2}, -1)) +
          caffeWeights("norm", caffeBlob({2}, -1) + caffeBlob({2}, 0.5F) + caffeBlob({1}, 0.5F))));
  describeCosts(results, net, {1, 1, 5, 5});
  describeLayers(results, net);
  net.setParam("conv", 0, uniform({2, 1, 2, 2}, 0, 2));
  net.setInputsNames({"renamed"});
  append(net, "top", "Power", "scale=2 shift=1");
  results.addText("outputs", toString(net.getUnconnectedOutLayersNames()));
  net.setInput(uniform({1, 1, 5, 5}), "renamed");
  results.add("output", net.forward(), 1e-5);
}

// As OpenCV's colorization sample does it.
SCENARIO(SupplyingWeightsThatACaffeFileLacks) {
  Net net = readNetFromCaffe(bufferOf(R"(input: "data"
        layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
                convolution_param { num_output: 2 kernel_size: 2 bias_term: false } }
        layer { name: "sharpen" type: "Scale" bottom: "conv" top: "sharpen" }
        layer { name: "colours" type: "Convolution" bottom: "sharpen" top: "colours"
                convolution_param { num_output: 3 kernel_size: 1 } }
        layer { name: "end" type: "Silence" bottom: "colours" })"),
                             bufferOf(caffeWeights("conv", caffeBlob({2, 1, 2, 2}, -1))));
  net.getLayer("colours")->blobs.push_back(uniform({3, 2, 1, 1}));
  net.getLayer(net.getLayerId("sharpen"))->blobs.push_back(uniform({1, 2}));
  net.setInput(uniform({1, 1, 5, 5}));
  results.add("output", net.forward(), 1e-5);
}

SCENARIO(ALoadedDarknetNet) {
  std::vector<uchar> weights(20);
  weights[4] = 2;
  const cv::Mat numbers = uniform({1, 14}, 0.1F, 1);
  weights.insert(weights.end(), numbers.datastart, numbers.dataend);
  Net net = readNetFromDarknet(bufferOf("[net]\nwidth=4\nheight=4\nchannels=3\n[convolutional]\n"
                                        "filters=2\nsize=1\nbatch_normalize=1\nactivation=leaky\n"),
                               weights);
  results.addText("names", toString(net.getLayerNames()));
  for (int blob = 0; blob < 4; ++blob)
    results.add("norm", net.getParam("bn_0", blob).reshape(1, 1));
  net.setParam("conv_0", 0, -net.getParam("conv_0").clone());
  net.setInput(uniform({1, 3, 4, 4}));
  // Darknet adds 1e-5 to a variance, here of 0.1 or more, where cv::dnn adds 1e-6.
  results.add("output", net.forward(), 5e-5);
}

SCENARIO(ALoadedOnnxNet) {
  Net net = readNetFromONNX(saker::test::convolutionalModel().bytes());
  // The releases name the layers differently.
  for (const cv::String& name : net.getLayerNames()) {
    const cv::Ptr<Layer> layer = net.getLayer(name);
    if (layer->type != "Convolution" && layer->type != "BatchNorm") continue;
    for (const cv::Mat& blob : layer->blobs) results.add(layer->type, blob);
    if (layer->type == "Convolution") net.setParam(name, 0, uniform(shape(layer->blobs[0])));
  }
  append(net, "squashed", "TanH", "", {}, {{net.getLayerId("averages"), 0}});
  net.setInput(uniform({1, 3, 8, 8}));
  results.add("output", net.forward(), 1e-5);
}

SCENARIO(ALoadedTensorFlowNet) {
  const std::string graph = R"(
    node { name: "x" op: "Placeholder" }
    node { name: "k" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT
      tensor_shape { dim { size: 1 } dim { size: 2 } dim { size: 1 } dim { size: 2 } }
      float_val: [1, 2, 3, 4] } } } }
    node { name: "conv" op: "Conv2D" input: "x" input: "k"
      attr { key: "strides" value { list { i: [1, 1, 1, 1] } } }
      attr { key: "padding" value { s: "VALID" } } })";
  Net net = readNetFromTensorflow(std::vector<uchar>(), bufferOf(graph));
  results.add("kernels", net.getParam("conv"));
  net.setParam("conv", 0, uniform({2, 1, 1, 2}));
  net.setInput(uniform({1, 1, 3, 4}));
  results.add("output", net.forward(), 1e-5);
}

SCENARIO(ALayerAlone) {
  const cv::Ptr<Layer> layer = ConvolutionLayer::create(
      parsedParams("kernel_size=2 num_output=3", {uniform({3, 2, 2, 2}), uniform({1, 3})}));
  const std::vector inputs{uniform({1, 2, 4, 5})};
  MatShapes shapes;
  MatShapes scratch;
  layer->getMemoryShapes({shape(inputs[0])}, 1, shapes, scratch);
  std::vector outputs{cv::Mat(shapes.at(0), CV_32F)};
  std::vector<cv::Mat> internals;
  layer->finalize(cv::_InputArray(inputs), cv::_OutputArray(outputs));
  layer->forward(inputs, outputs, internals);
  results.add("output", outputs[0], 1e-5);
}

SCENARIO(DictsAndShapeUtilities) {
  LayerParams params = parsedParams("list=1,2,3 real=0.5 word=max");
  params.set("whole", 2.0);
  params.set("flag", true);
  params.set("text", "12");
  params.set("gone", 1);
  params.erase("gone");
  std::ostringstream out;
  out << params << params.get<int>("whole") << params.get<float>("real") << params.get<bool>("flag")
      << params.get<int>("text") << params.get<cv::String>("none", "usual") << params.has("gone")
      << params.get("list").size() << params.get("list").get<int>(2) << params.get("list").isReal()
      << params.get("real").isInt() << params.get("word").getStringValue();
  addWhetherItThrows(results, "missing", [&] { params.get<int>("gone"); });
  addWhetherItThrows(results, "fraction", [&] { params.get<int>("real"); });
  addWhetherItThrows(results, "several", [&] { params.get<int>("list"); });
  addWhetherItThrows(results, "no string", [&] { params.get<cv::String>("real"); });

  const cv::Mat blob = uniform({2, 3, 4, 5});
  out << shape(blob) << shape(7, 8) << total(shape(blob), 1) << total(shape(blob), 1, 3)
      << total(MatShape()) << concat(shape(1), shape(blob.size)) << toString(shape(2), "named")
      << normalize_axis(-1, 4) << normalize_axis_range(cv::Range(1, -2), 6).end
      << isAllOnes({2, 1, 1}, 1, 3);
  results.addText("printed", out.str());
  results.add("plane", getPlane(blob, 1, 2));
  results.add("slice", slice(blob, 1, cv::Range(1, 3)));
  results.addText("targets", std::to_string(getAvailableTargets(DNN_BACKEND_OPENCV).back()));
}

}  // namespace
