// Darknet's activations in terms of ops, with Darknet's own constants.
#include "darknet/activations.hpp"

#include <algorithm>

namespace saker::darknet {
namespace {

constexpr double kLeak = 0.1;
constexpr double kAddedToSums = 1e-4;

template <Function kFunction>
ValueId plain(ImportBuilder& build, ValueId x) {
  return build.apply(kFunction, {x});
}

template <int kLow, int kHigh>
ValueId clipped(ImportBuilder& build, ValueId x) {
  return build.apply(Function::Clip, {x}, kLow, kHigh);
}

ValueId leaky(ImportBuilder& build, ValueId x) {
  return build.apply(Function::LeakyRelu, {x}, kLeak);
}
ValueId relie(ImportBuilder& build, ValueId x) {
  return build.apply(Function::LeakyRelu, {x}, 0.01);
}
ValueId ramp(ImportBuilder& build, ValueId x) {
  return build.scaled(build.apply(Function::LeakyRelu, {x}, kLeak / (1 + kLeak)), 1 + kLeak);
}
ValueId elu(ImportBuilder& build, ValueId x) { return build.apply(Function::Elu, {x}, 1); }
ValueId selu(ImportBuilder& build, ValueId x) {
  return build.scaled(build.apply(Function::Elu, {x}, 1.6732), 1.0507);
}
ValueId loggy(ImportBuilder& build, ValueId x) {
  return build.apply(Function::Tanh, {build.scaled(x, 0.5)});
}
ValueId hardMish(ImportBuilder& build, ValueId x) {
  return build.apply(Function::Mul, {x, build.apply(Function::HardSigmoid, {x}, 0.5, 1)});
}

// Through 0, with one slope from `low` to `high` and another outside.
ValueId bent(ImportBuilder& build, ValueId x, double low, double high, double inside,
             double outside) {
  const ValueId middle =
      build.scaled(build.apply(Function::Clip, {x}, low, high), inside - outside);
  return build.apply(Function::Add, {middle, build.scaled(x, outside)});
}
ValueId lhtan(ImportBuilder& build, ValueId x) { return bent(build, x, 0, 1, 1, 0.001); }
ValueId plse(ImportBuilder& build, ValueId x) {
  return build.withNumber(Function::Add, bent(build, x, -4, 4, 0.125, 0.01), 0.5);
}

// Level from each even number, and rising from each odd one.
ValueId stair(ImportBuilder& build, ValueId x) {
  const ValueId step = build.apply(Function::Floor, {build.scaled(x, 0.5)});
  const ValueId odd = build.withNumber(Function::Add, build.scaled(step, 2), 1);
  const ValueId rise = build.apply(Function::Relu, {build.apply(Function::Sub, {x, odd})});
  return build.apply(Function::Add, {step, rise});
}

ValueId sharesOfChannels(ImportBuilder& build, ValueId parts) {
  const ValueId sum = build.reduce(ops::Reduce::Kind::Sum, parts, {1});
  return build.apply(Function::Div, {parts, build.withNumber(Function::Add, sum, kAddedToSums)});
}
ValueId normalized(ImportBuilder& build, ValueId x) {
  return sharesOfChannels(build, build.apply(Function::Relu, {x}));
}
ValueId softmaxFromZero(ImportBuilder& build, ValueId x) {
  return sharesOfChannels(build, build.apply(Function::Exp, {x}));
}
ValueId softmaxFromMaximum(ImportBuilder& build, ValueId x) {
  const ValueId largest = build.reduce(ops::Reduce::Kind::Max, x, {1});
  return softmaxFromZero(build, build.apply(Function::Sub, {x, largest}));
}

struct Activation {
  std::string_view name;
  std::string_view layerType;
  ValueId (*apply)(ImportBuilder& build, ValueId x);
};

// A type that is cv::dnn's stands only where a layer of that type, as it comes, is the activation.
constexpr Activation kActivations[] = {
    {"elu", "ELU", elu},
    {"gelu", "GeluApproximation", plain<Function::GeluTanh>},
    {"hard_mish", "HardMish", hardMish},
    {"hardtan", "HardTanH", clipped<-1, 1>},
    {"leaky", "ReLU", leaky},
    {"lhtan", "LeakyHardTanH", lhtan},
    {"loggy", "Loggy", loggy},
    {"logistic", "Sigmoid", plain<Function::Sigmoid>},
    {"mish", "Mish", plain<Function::Mish>},
    {"normalize_channels", "NormalizeChannels", normalized},
    {"normalize_channels_softmax", "NormalizeChannels", softmaxFromZero},
    {"normalize_channels_softmax_maxval", "NormalizeChannels", softmaxFromMaximum},
    {"plse", "PLSE", plse},
    {"ramp", "Ramp", ramp},
    {"relie", "Relie", relie},
    {"relu", "ReLU", plain<Function::Relu>},
    {"relu6", "ReLU6", clipped<0, 6>},
    {"revleaky", "ReLU", leaky},
    {"selu", "Selu", selu},
    {"silu", "Swish", plain<Function::Silu>},
    {"stair", "Stair", stair},
    {"swish", "Swish", plain<Function::Silu>},
    {"tanh", "TanH", plain<Function::Tanh>},
};

const Activation* findActivation(std::string_view name) {
  const auto* found = std::ranges::find(kActivations, name, &Activation::name);
  return found == std::end(kActivations) ? nullptr : found;
}

// Darknet's name for an activation, or else cv::dnn's. Empty if neither is registered.
std::string customActivationType(const std::string& name) {
  if (findCustomType(name)) return name;
  const Activation* builtIn = findActivation(name);
  return builtIn != nullptr && findCustomType(builtIn->layerType) ? std::string(builtIn->layerType)
                                                                  : std::string();
}

}  // namespace

bool isActivation(std::string_view name) {
  return name == "linear" || findActivation(name) != nullptr || findCustomType(name);
}

void addActivation(Network& net, const std::string& name) {
  if (name == "linear") return;
  const std::string layerName = text(name, "_", net.index() + 1);
  const Activation* builtIn = findActivation(name);
  if (const std::string type = customActivationType(name); !type.empty()) {
    net.begin(layerName, type);
    LayerDefinition definition{layerName, type};
    if (builtIn != nullptr && builtIn->apply == leaky) {
      definition.settings.push_back({"negative_slope", {}, {kLeak}});
    }
    return net.finish(
        addCustomLayer(net.build, makeCustomLayer(definition), {net.now.value}, 1)[0]);
  }
  require(builtIn != nullptr, "the custom layer type '", name, "' is no longer registered");
  net.begin(layerName, builtIn->layerType);
  net.finish(builtIn->apply(net.build, net.now.value));
}

}  // namespace saker::darknet
