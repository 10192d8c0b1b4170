// Each built-in layer type, in a network that is built by hand.
#include "layer_helpers.hpp"

namespace {

struct LayerCase {
  std::string type;
  std::string settings;
  std::vector<cv::Mat> blobs;
  std::vector<cv::Mat> inputs{uniform({2, 4, 7, 6}, -3, 3)};
};

// Gives the layer's first output. cv::dnn finds an LSTM's only if the layer bears its name, h.
void runLayerCases(Results& results, const std::vector<LayerCase>& cases) {
  for (const auto& [type, settings, blobs, inputs] : cases) {
    Net net;
    std::vector<cv::String> names;
    std::vector<std::pair<int, int>> sources;
    for (int i = 0; i < static_cast<int>(inputs.size()); ++i) {
      names.push_back("input" + std::to_string(i));
      sources.emplace_back(0, i);
    }
    net.setInputsNames(names);
    append(net, "h", type, settings, blobs, sources);
    for (size_t i = 0; i < inputs.size(); ++i) net.setInput(inputs[i], names[i]);
    results.add(std::string(type).append(" ").append(settings), net.forward(), 1e-5);
  }
}

SCENARIO(ActivationLayers) {
  std::vector<LayerCase> cases{
      {"ReLU", "negative_slope=0.1"},
      {"ReLU6", "min_value=-1 max_value=2.5"},
      {"ELU", "alpha=0.5"},
      {"Celu", "alpha=2.0"},
      {"Selu", "alpha=1.2 gamma=0.7"},
      {"HardSigmoid", "alpha=0.3 beta=0.4"},
      {"ThresholdedRelu", "alpha=0.5"},
      {"Shrink", "bias=0.25 lambd=1.5"},
      {"Power", "power=2 scale=0.5 shift=1"},
      {"Exp", "base=2 scale=0.5 shift=1"},
      {"PReLU", "", {uniform({4, 1})}},
      {"ChannelsPReLU", "", {uniform({1, 1})}},
      {"Dropout", "scale_train=0 dropout_ratio=0.25"},
      {"Softmax", "axis=1"},
      {"SoftMax", "axis=3 log_softmax=1"},
      {"Acosh", "", {}, {uniform({2, 9}, 1, 4)}},
  };
  for (const char* type :
       {"AbsVal",    "Asinh",    "Atan",     "BNLL",    "Ceil",  "Celu",           "Cos",
        "Cosh",      "Dropout",  "ELU",      "Erf",     "Exp",   "Floor",          "HardSigmoid",
        "HardSwish", "Identity", "Mish",     "Not",     "Power", "ReLU",           "ReLU6",
        "Round",     "Selu",     "Shrink",   "Sigmoid", "Sign",  "Silence",        "Sin",
        "Sinh",      "Softplus", "Softsign", "Swish",   "TanH",  "ThresholdedRelu"}) {
    cases.push_back({type});
  }
  for (const char* type : {"Acos", "Asin", "Atanh", "Log", "Reciprocal", "Sqrt", "Tan"}) {
    cases.push_back({type, "", {}, {uniform({2, 3, 5}, 0.1F, 0.9F)}});
  }
  runLayerCases(results, cases);
}

SCENARIO(ConvolutionLayers) {
  const cv::Mat kernels = uniform({6, 4, 3, 3});
  const cv::Mat grouped = uniform({4, 2, 3, 3});
  const cv::Mat bias = uniform({1, 6});
  runLayerCases(
      results,
      {{"Convolution", "kernel_size=3 num_output=6 bias_term=0", {kernels}},
       {"Convolution", "kernel_size=3 num_output=6 pad=1 stride=2", {kernels, bias}},
       {"Convolution", "kernel_size=3 num_output=6 pad_mode=SAME stride=2", {kernels, bias}},
       {"Convolution",
        "kernel_size=3 num_output=6 pad_mode=VALID stride_h=2 stride_w=1",
        {kernels}},
       {"Convolution", "kernel_size=3 num_output=6 pad_h=2 pad_w=1 dilation=2", {kernels, bias}},

       {"Convolution", "kernel_h=1 kernel_w=2 num_output=6", {uniform({6, 4, 1, 2})}},
       {"Convolution", "kernel_size=3 num_output=4 group=2", {grouped}},
       {"Convolution",
        "kernel_size=2,2,2 num_output=3 stride=1,1,1 pad=0,0,0 dilation=1,1,1",
        {uniform({3, 2, 2, 2, 2})},
        {uniform({1, 2, 3, 4, 5})}},
       {"Deconvolution", "kernel_size=3 num_output=6", {uniform({4, 6, 3, 3}), bias}},
       {"Deconvolution", "kernel_size=3 num_output=2 stride=2 pad=1 adj=1", {grouped}},
       {"Deconvolution", "kernel_size=3 num_output=4 group=2 stride=2", {grouped}},
       {"Deconvolution", "kernel_size=3 num_output=2 stride=2 pad_mode=SAME", {grouped}},
       {"Deconvolution", "kernel_size=3 num_output=2 stride=2 pad_mode=SAME adj=1", {grouped}},
       {"Deconvolution", "kernel_size=3 num_output=2 stride=2 pad_mode=VALID", {grouped}}});
}

SCENARIO(PoolingAndResizeLayers) {
  std::vector<LayerCase> cases{
      {"Pooling", "pool=ave kernel_size=3 stride=2 pad=1 ave_pool_padded_area=0"},
      {"Pooling", "pool=ave kernel_size=3 stride=2 pad_mode=SAME ave_pool_padded_area=0"},
      {"Pooling", "pool=sum global_pooling=1"},
      {"Resize", "interpolation=nearest zoom_factor=2"},
      {"Resize", "interpolation=nearest zoom_factor_x=3 zoom_factor_y=2"},
      {"Resize", "interpolation=opencv_linear width=9 height=4"},
      {"Resize", "interpolation=bilinear", {}, {uniform({1, 2, 3, 4}), uniform({1, 1, 5, 9})}},
      {"Interp", "zoom_factor=2"},
      {"Interp", "width=4 height=11"},
  };
  for (const std::string pool : {"pool=max ", "pool=AVE "}) {
    for (const char* window :
         {"kernel_size=2 stride=2", "kernel_size=2 stride=2 ceil_mode=0", "global_pooling=1",
          "kernel_size=3 stride=2 pad=1", "kernel_size=3 stride=2 pad_mode=SAME",
          "kernel_size=2 pad_mode=SAME", "kernel_size=4 stride=3 pad_mode=SAME",
          "kernel_h=3 kernel_w=2 stride=2 pad_mode=VALID"}) {
      cases.push_back({"Pooling", pool + window});
    }
  }
  for (const std::string method : {"interpolation=nearest ", "interpolation=bilinear "}) {
    for (const char* corners : {"", "align_corners=1", "half_pixel_centers=1"}) {
      cases.push_back({"Resize", method + "width=12 height=16 " + corners});
    }
  }
  runLayerCases(results, cases);
}

SCENARIO(WeightedLayers) {
  const cv::Mat mean = uniform({1, 4});
  const cv::Mat variance = uniform({1, 4}, 0.5F, 2);
  const cv::Mat scale = uniform({4, 1}, -2, 2, 1);
  const cv::Mat bias = uniform({4, 1}, -2, 2, 2);
  const cv::Mat images = uniform({2, 4, 3, 3});
  runLayerCases(results,
                {{"InnerProduct", "num_output=4", {uniform({4, 168}), mean}},
                 {"InnerProduct", "num_output=5 bias_term=0 axis=2", {uniform({5, 42})}},
                 {"InnerProduct", "num_output=4", {uniform({4, 9}), mean}, {uniform({3, 9})}},
                 {"BatchNorm", "", {mean, variance}},
                 {"BatchNorm", "eps=0.1", {mean, variance, uniform({1, 1}, 2, 3)}},
                 {"BatchNorm", "has_weight=1 has_bias=1", {mean, variance, scale, bias}},
                 {"BatchNorm", "has_bias=1", {mean, variance, bias}},
                 {"Scale", "", {scale}},
                 {"Scale", "bias_term=1", {scale, bias}},
                 {"Scale", "bias_term=1", {bias}},
                 {"Scale", "axis=2", {uniform({7, 6})}},
                 {"Scale", "axis=0", {}, {images, uniform({2, 4})}},
                 {"Scale", "axis=0", {}, {images, uniform({2, 4, 1, 1})}},
                 {"Shift", "", {uniform({1, 4, 1, 1})}, {uniform({1, 4, 3, 3})}},
                 {"LRN", "local_size=3 alpha=0.5 beta=0.6 bias=2"},
                 {"LRN", "local_size=3 norm_by_size=0 alpha=0.5"},
                 {"LRN"},
                 {"LRN", "local_size=3 norm_region=WITHIN_CHANNEL bias=1.5 alpha=0.5"},
                 {"MVN"},
                 {"MVN", "across_channels=1 normalize_variance=0"},
                 {"Normalize"},
                 {"NormalizeBBox", "across_spatial=0", {scale}},
                 {"Normalize", "p=1 start_axis=2 end_axis=3"},
                 {"LSTM",
                  "forget_bias=0.5",
                  {uniform({12, 3}), uniform({12, 5}), uniform({1, 12}), uniform({2, 3}),
                   uniform({2, 3}, -1, 1, 1)},
                  {uniform({4, 2, 5})}}});
}

SCENARIO(ShapeAndArithmeticLayers) {
  const std::vector three{uniform({2, 3, 4, 5}), uniform({2, 3, 4, 5}, 1, 2),
                          uniform({2, 3, 4, 5}, 1, 2, 1)};
  std::vector<LayerCase> cases{
      {"Eltwise", "coeff=1,-2,0.5", {}, three},
      {"Concat", "", {}, three},
      {"Concat", "axis=-1", {}, three},
      {"Crop", "offset=1,0", {}, {uniform({2, 3, 6, 7}), three[0]}},
      {"Flatten"},
      {"Flatten", "axis=1 end_axis=2"},
      {"Reshape", "dim=0,-1,3"},
      {"Reshape", "axis=1 num_axes=1 dim=2,2"},
      {"Permute", "order=0,2,3,1"},
      {"Slice", "begin=0,1,2,0 end=2,3,7,4"},
      {"Slice", "begin=1,0,2 size=1,-1,3"},
      {"Slice", "begin=0,0,1,0 end=2,4,7,6 steps=1,2,3,2"},
      {"Padding", "paddings=0,0,1,0,2,1 value=0.5"},
      {"Padding", "paddings=0,0,0,0,1,2,2,1 type=reflect"},
      {"Padding", "paddings=1,2 input_dims=3"},
      {"ShuffleChannel", "group=2"},
      {"Reorg", "reorg_stride=2", {}, {uniform({1, 8, 4, 6})}},
      {"Arg", "op=max axis=1"},
      {"Arg", "op=min axis=2 keepdims=0"},

  };
  for (const std::string operation : {"sum", "prod", "max", "min", "div"}) {
    cases.push_back({"Eltwise", "operation=" + operation, {}, three});
  }
  runLayerCases(results, cases);
}

SCENARIO(DetectionLayers) {
  const cv::Mat features = uniform({1, 2, 6, 8});
  const cv::Mat boxes = (cv::Mat_<float>(1, 7) << 0, 1, 0.9F, 0.1F, 0.2F, 0.7F, 0.9F);
  const cv::Mat regions = (cv::Mat_<float>(2, 5) << 0, 0, 2, 9, 7, 0, 4, 1, 15, 11);
  const cv::Mat priors = (cv::Mat_<float>(2, 8) << 0.1F, 0.1F, 0.4F, 0.5F, 0.5F, 0.4F, 0.9F, 0.8F,
                          0.1F, 0.1F, 0.2F, 0.2F, 0.1F, 0.1F, 0.2F, 0.2F);
  runLayerCases(
      results,
      {{"PriorBox",
        "min_size=10 max_size=20 aspect_ratio=2 variance=0.1,0.1,0.2,0.2",
        {},
        {features, uniform({1, 3, 30, 40})}},
       {"CropAndResize", "width=3 height=4", {}, {features, boxes.reshape(1, {1, 1, 1, 7})}},
       {"ROIPooling", "pooled_w=2 pooled_h=3 spatial_scale=0.5", {}, {features, regions}},
       {"DetectionOutput",
        "num_classes=2 share_location=1 background_label_id=0 nms_threshold=0.5 keep_top_k=2 "
        "code_type=center_size",
        {},
        {uniform({1, 8}), uniform({1, 4}, 0.1F, 1), priors.reshape(1, {1, 2, 8})}},
       {"Region",
        "classes=3 anchors=2 logistic=1 thresh=0.1 nms_threshold=0",
        {uniform({1, 4}, 4, 20)},
        {uniform({1, 3, 4, 16}), uniform({1, 3, 24, 32})}}});
}

SCENARIO(LayersOfLaterReleases) {
  if (!OPENCV_AT_LEAST(12)) return results.skip("these layers need OpenCV 4.12");
  const cv::Mat images = uniform({2, 4, 4, 6}, 0.5F, 2);
  const cv::Mat channels = uniform({4, 1});
  const cv::Mat indices = (cv::Mat_<float>(2, 2) << 3, 0, 1, 1);
  std::vector<LayerCase> cases{
      {"Convolution", "kernel_size=3 num_output=6 pad=0,1,2,0", {uniform({6, 4, 3, 3})}},
      {"Convolution",
       "kernel_size=3 num_output=6 pad_t=1 pad_l=0 pad_b=0 pad_r=2",
       {uniform({6, 4, 3, 3})}},
      {"CumSum", "axis=2 exclusive=1 reverse=1"},
      {"Gelu"},
      {"GeluApproximation"},
      {"Softmax"},
      {"Slice", "begin=0,1,-3 end=2,-1,100"},
      {"Padding", "paddings=0,0,0,0,1,2,2,1 type=edge"},
      {"Tile", "repeats=2,2,2,3"},
      {"Expand", "shape=2,3,5", {}, {uniform({3, 1})}},
      {"Gather", "axis=1", {}, {images, indices}},
      {"DepthToSpace", "blocksize=2"},
      {"DepthToSpace", "blocksize=2 mode=CRD", {}, {uniform({1, 8, 2, 3})}},
      {"SpaceToDepth", "blocksize=2", {}, {images}},
      {"MatMul", "transB=1", {}, {images, uniform({2, 4, 3, 6})}},
      {"MatMul", "", {uniform({6, 5})}},
      {"Gemm",
       "transB=1 alpha=0.5 beta=2.0 constB=1 have_bias=1 constC=1 real_ndims_C=1",
       {uniform({4, 6}), channels},
       {uniform({3, 6})}},
      {"LayerNormalization", "axis=3", {}, {images, uniform({6, 1}), uniform({6, 1}, 0, 2)}},
      {"InstanceNormalization", "", {}, {images, channels, uniform({4, 1}, 0, 2)}},
      {"GroupNormalization", "num_groups=2", {}, {images, channels, uniform({4, 1}, 0, 2)}},
  };
  for (const std::string operation : {"add", "sub", "mul", "div", "pow", "max", "mean", "less",
                                      "greater", "greaterorequal", "equal"}) {
    cases.push_back(
        {"NaryEltwise", "operation=" + operation, {}, {images, uniform({4, 1, 6}, 1, 2)}});
  }
  for (const std::string reduction :
       {"MAX", "MIN", "MEAN", "PROD", "SUM", "L1", "L2", "SUM_SQUARE", "LOG_SUM", "LOG_SUM_EXP"}) {
    cases.push_back({"Reduce", "axes=1,3 keepdims=0 reduce=" + reduction, {}, {images}});
  }
  runLayerCases(results, cases);
}

}  // namespace
