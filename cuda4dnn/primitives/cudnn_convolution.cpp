// Convolutions through cuDNN, with copies and elementwise kernels for what it refuses.
#include <algorithm>
#include <utility>

#include "graph/ops/linear.hpp"
#include "libraries/cudnn.hpp"
#include "primitives/convolution.hpp"

namespace saker::cuda {
namespace {

// From this much arithmetic on, a better engine is worth more planning.
constexpr double kHeavyOperations = 2e9;
constexpr size_t kCompiledEngines = 2;

// How far the operands are rearranged before cuDNN sees them.
enum class Staging : uint8_t {
  None,
  Packed,  // channels-last without gaps, and uneven pads written out as zeros
  Plain,   // dense float32 with all pads written out, for which there is always an engine
};

struct Route {
  Staging staging = Staging::None;
  std::optional<Tail::Fusable> fused;  // without it, an elementwise kernel does the tail
  size_t engines = 1;
  bool compiled = false;
};

bool isPackedAndAligned(const Place& place) {
  return place.layout.isPackedChannelsLast() && place.alignment >= kCudnnAlignment;
}

// Gaps between pixels or rows are left for cuDNN to take or refuse.
bool isChannelsLastAndAligned(const Place& place) {
  const Ints order = channelsLastOrder(place.layout.rank());
  const Layout nested = withPackedUnitAxes(place.layout, order).transposed(order);
  for (int axis = 0; axis + 1 < nested.rank(); ++axis) {
    if (nested.strides[axis] < nested.strides[axis + 1] * nested.shape[axis + 1]) return false;
  }
  return nested.strides.back() == 1 && place.alignment >= kCudnnAlignment;
}

// Most engines pad both ends alike. A stride often hides the difference, by never reaching it.
void evenOutPads(WindowGeometry& window, bool transposed) {
  for (size_t axis = 0; axis < window.input.size(); ++axis) {
    const int64_t wide = (transposed ? window.output : window.input)[axis];
    const int64_t narrow = (transposed ? window.input : window.output)[axis];
    const int64_t reach = (window.kernel[axis] - 1) * window.dilations[axis] + 1;
    const int64_t travel = wide + 2 * window.padsBegin[axis] - reach;
    if (travel >= 0 && travel / window.strides[axis] + 1 == narrow) {
      window.padsEnd[axis] = window.padsBegin[axis];
    }
  }
}

Ints withLeading(Ints values, std::initializer_list<int64_t> leading) {
  values.insert(values.begin(), leading);
  return values;
}

class CudnnRoutes {
 public:
  explicit CudnnRoutes(const Step& step)
      : transposed_(step.op.is<ops::ConvTranspose>()),
        precision_(step.precision),
        window_(geometryOf(step)),
        data_(Place::input(step, ops::kData)),
        weights_(weightsOf(step)),
        tail_(step),
        inPlace_(step.worksInPlaceOf(step.outputs[0])) {
    evenOutPads(window_, transposed_);
  }

  // A transposed convolution settles uneven pads on its output's side.
  std::vector<Staging> stagings() const {
    const bool aligned = data_.alignment >= kCudnnAlignment;
    if (isPackedAndAligned(data_) && (transposed_ || hasEvenPads())) return {Staging::None};
    if (aligned && (transposed_ || !crops())) return {Staging::None, Staging::Packed};
    return {Staging::Packed};
  }

  // The tail, if cuDNN could do all of it. It makes no promise for a result that overwrites the
  // residual.
  std::optional<Tail::Fusable> fusable() const {
    std::optional<Tail::Fusable> parts = tail_.fusable();
    const bool fits = parts && !inPlace_ && !transposed_ && !tail_.empty() &&
                      activationOf(*parts) && tail_.output.layout.type == data_.layout.type &&
                      isChannelsLastAndAligned(tail_.output) &&
                      (!parts->residual || isChannelsLastAndAligned(*parts->residual));
    return fits ? parts : std::nullopt;
  }

  bool assemble(Sequence& sequence, const Route& route, size_t engine) const {
    WindowGeometry window = window_;
    const Place data = stageData(sequence, route.staging, window);
    const Place weights = stageWeights(sequence, route.staging);
    const bool reframes = transposed_ && (!hasEvenPads() || route.staging == Staging::Plain);
    if (reframes) dropTransposedPads(window);
    const bool direct =
        route.fused ||
        (tail_.empty() && !reframes && route.staging != Staging::Plain &&
         tail_.output.layout.type == data.layout.type && isPackedAndAligned(tail_.output));
    const Shape& shape = tail_.output.layout.shape;
    const Shape written = withLeading(window.output, {shape[0], shape[1]});
    const Place sums =
        direct ? tail_.output : sequence.temporary(layoutFor(route.staging, written));

    std::vector<Place> inputs{data, weights};
    const CudnnConvolution convolution = describe(route, window, inputs, sums);
    std::optional<Kernel> kernel =
        cudnnKernel(sequence.context(), convolution, engine, route.engines);
    if (!kernel) return false;
    sequence.add(std::move(*kernel), inputs, {sums});
    if (!direct) tail_.addTo(sequence, reframes ? reframed(sequence, sums) : sums);
    return true;
  }

 private:
  static std::optional<CudnnConvolution::Activation> activationOf(const Tail::Fusable& parts) {
    using enum CudnnConvolution::Activation;
    if (!parts.activation) return None;
    if (parts.activation == Function::Relu) return Relu;
    if (parts.activation == Function::Silu) return Silu;
    if (parts.activation == Function::Gelu) return Gelu;
    return std::nullopt;
  }

  bool crops() const {
    return std::ranges::min(window_.padsBegin) < 0 || std::ranges::min(window_.padsEnd) < 0;
  }

  bool hasEvenPads() const { return window_.padsBegin == window_.padsEnd && !crops(); }

  Layout layoutFor(Staging staging, const Shape& shape) const {
    return staging == Staging::Plain ? Layout::dense(DType::Float32, shape)
                                     : Layout::channelsLast(data_.layout.type, shape);
  }

  // Takes the pads that it writes out off `window`.
  Place stageData(Sequence& sequence, Staging staging, WindowGeometry& window) const {
    if (staging == Staging::None) return data_;
    Shape shape = data_.layout.shape;
    Ints shifts(shape.size(), 0);
    if (!transposed_ && (staging == Staging::Plain || !hasEvenPads())) {
      for (size_t axis = 0; axis < window.input.size(); ++axis) {
        shifts[axis + 2] = std::exchange(window.padsBegin[axis], 0);
        shape[axis + 2] += shifts[axis + 2] + std::exchange(window.padsEnd[axis], 0);
      }
    }
    return sequence.shiftedCopy(data_, shifts, layoutFor(staging, shape));
  }

  Place stageWeights(Sequence& sequence, Staging staging) const {
    const Layout layout = layoutFor(staging, weights_.layout.shape);
    if (weights_.constant) return Place::of(weights_.constant, layout);
    const bool fits = staging != Staging::Plain && isPackedAndAligned(weights_);
    return fits ? weights_ : sequence.copy(weights_, layout);
  }

  // Leaves the output all that the taps reach.
  static void dropTransposedPads(WindowGeometry& window) {
    for (size_t axis = 0; axis < window.input.size(); ++axis) {
      window.output[axis] +=
          std::exchange(window.padsBegin[axis], 0) + std::exchange(window.padsEnd[axis], 0);
    }
  }

  // Takes the dropped pads off the sums; negative ones add zeros.
  Place reframed(Sequence& sequence, const Place& sums) const {
    const Shape& shape = tail_.output.layout.shape;
    Ints starts = withLeading(window_.padsBegin, {0, 0});
    if (!crops()) return sums.slice(starts, shape);
    for (int64_t& start : starts) start = -start;
    return sequence.shiftedCopy(sums, starts, Layout::channelsLast(sums.layout.type, shape));
  }

  // `inputs` holds the data and the weights, and gains what is fused. cuDNN wants 2 or 3 axes.
  CudnnConvolution describe(const Route& route, const WindowGeometry& window,
                            std::vector<Place>& inputs, const Place& output) const {
    const bool oneAxis = window.input.size() == 1;
    const auto list = [&](const Ints& values, int64_t neutral) {
      return oneAxis ? withLeading(values, {neutral}) : values;
    };
    const auto layout = [&](Layout given) {
      if (oneAxis)
        given = given.reshaped({given.shape[0], given.shape[1], 1, given.shape[2]}).value();
      const int rank = given.rank();
      return withPackedUnitAxes(std::move(given), route.staging == Staging::Plain
                                                      ? identityPermutation(rank)
                                                      : channelsLastOrder(rank));
    };
    CudnnConvolution convolution{.transposed = transposed_,
                                 .data = layout(inputs[0].layout),
                                 .weights = layout(inputs[1].layout),
                                 .output = layout(output.layout),
                                 .strides = list(window.strides, 1),
                                 .dilations = list(window.dilations, 1),
                                 .padsBegin = list(window.padsBegin, 0),
                                 .padsEnd = list(window.padsEnd, 0),
                                 .tensorCores = precision_ != Precision::Fp32,
                                 .compiledEngines = route.compiled};
    if (!route.fused) return convolution;
    if (const std::optional<Place>& bias = route.fused->bias) {
      Shape shape(convolution.output.shape.size(), 1);
      shape[1] = bias->layout.count();
      convolution.bias = Layout::channelsLast(bias->layout.type, shape);
      inputs.push_back(*bias);
    }
    if (const std::optional<Place>& residual = route.fused->residual) {
      convolution.residual = layout(residual->layout);
      convolution.residualLast = route.fused->residualLast;
      inputs.push_back(*residual);
    }
    convolution.activation = activationOf(*route.fused).value();
    return convolution;
  }

  bool transposed_;
  Precision precision_;
  WindowGeometry window_;
  Place data_;
  Place weights_;
  Tail tail_;
  bool inPlace_;
};

bool hasPrecompiledEngines(const Tail::Fusable& parts) {
  return !parts.residualLast && parts.activation.value_or(Function::Relu) == Function::Relu;
}

void offerRoute(Candidates& candidates, const Preparation& preparation,
                const std::shared_ptr<const CudnnRoutes>& routes, const Route& route) {
  const std::string name =
      text(route.staging == Staging::None ? "" : "copy+", "cudnn",
           route.compiled ? " compiled" : "", route.fused ? " fused" : " bare");
  offerSequences(candidates, preparation, name, route.engines,
                 [routes, route](Sequence& sequence, size_t engine) {
                   return routes->assemble(sequence, route, engine);
                 });
}

// It applies only where `usual` finds no engine, as for some small 3D convolutions in FP16.
void offerLastResort(Candidates& candidates, const Preparation& preparation,
                     const std::shared_ptr<const CudnnRoutes>& routes, const Route& usual) {
  const auto assemble = [preparation, routes, usual](Sequence& sequence, size_t /*number*/) {
    try {
      Sequence trial(preparation);
      return !routes->assemble(trial, usual, 0);
    } catch (const std::exception& /*reported by that route's own candidate*/) {
      return routes->assemble(sequence, {Staging::Plain}, 0);
    }
  };
  offerSequences(candidates, preparation, "copy+cudnn float32", 1, assemble);
}

}  // namespace

void offerCudnn(Candidates& candidates, const Preparation& preparation) {
  const auto routes = std::make_shared<const CudnnRoutes>(preparation.step);
  const size_t engines = costOf(preparation.step).operations < kHeavyOperations ? 3 : 6;
  const std::optional<Tail::Fusable> parts = routes->fusable();
  const bool fuses = parts && hasPrecompiledEngines(*parts);
  Route bare{.engines = fuses ? 2 : engines};
  for (const Staging staging : routes->stagings()) {
    if (fuses) offerRoute(candidates, preparation, routes, {staging, parts, engines});
    bare.staging = staging;
    offerRoute(candidates, preparation, routes, bare);
  }
  offerLastResort(candidates, preparation, routes, bare);
}

void offerCompiledCudnn(Candidates& candidates, const Preparation& preparation) {
  const Step& step = preparation.step;
  // On Hopper, our own kernels are as fast and take no compiling.
  if (preparation.gpu.architecture == 90 || !hasSixteenBits(step.precision) || step.dynamic ||
      costOf(step).operations < kHeavyOperations) {
    return;
  }
  const auto routes = std::make_shared<const CudnnRoutes>(step);
  const std::optional<Tail::Fusable> parts = routes->fusable();
  if (!parts || hasPrecompiledEngines(*parts)) return;
  const size_t first = candidates.size();
  offerRoute(candidates, preparation, routes,
             {routes->stagings().front(), parts, kCompiledEngines, true});
  setCostFrom(candidates, first, BuildCost::Compiling);
}

}  // namespace saker::cuda
