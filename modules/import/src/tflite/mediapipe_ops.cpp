// The custom ops of MediaPipe's models.
#include <cmath>

#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/sampling.hpp"
#include "graph/ops/selection.hpp"
#include "tflite/lowering.hpp"

namespace saker::tflite {
namespace {

// The older ops have a C struct as their options: the padding, the strides along x and y, and more.
struct PackedOptions {
  Window window;
  Ints rest;
};

PackedOptions packedOptions(const Call& call, size_t leastFields) {
  enum Padding : uint8_t { kSame = 1, kValid = 2 };
  const std::string_view bytes = call.op.customOptions;
  const size_t count = bytes.size() / sizeof(int32_t);
  require(count >= leastFields, "expected ", leastFields * sizeof(int32_t),
          " bytes of options, found ", bytes.size());
  const Ints fields =
      HostTensor::fromBytes(DType::Int32, {static_cast<int64_t>(count)}, bytes.data(), bytes.size())
          .toInts();
  require(fields[0] == kSame || fields[0] == kValid, "expected the padding 1 or 2, found ",
          fields[0]);
  return {{.strides = {fields[2], fields[1]},
           .autoPad = fields[0] == kSame ? AutoPad::SameUpper : AutoPad::Explicit},
          {fields.begin() + 3, fields.end()}};
}

Operands transposedConvolutionWithBias(const Call& call) {
  const auto [window, rest] = packedOptions(call, 3);
  require(rest.empty() || rest[0] == 0, "a fused activation is unsupported");
  ops::ConvTranspose op{window};
  // The op has no input for its output's size, so only the file's shapes show an unusual one.
  const Shape& from = call.inputTensor(0).openShape;
  const Shape& to = call.outputTensor().openShape;
  if (window.autoPad == AutoPad::SameUpper && from.size() == 4 && to.size() == 4 &&
      isKnown(Shape{from[1], from[2], to[1], to[2]}) &&
      (to[1] != from[1] * window.strides[0] || to[2] != from[2] * window.strides[1])) {
    op.outputSizes = {to[1], to[2]};
  }
  const ValueId kernels = call.build.reordered(call.plain(1, 4), {3, 0, 1, 2});
  return {{call.build.add(op, {call.image(), kernels, call.plain(2)}), true}};
}

ops::Pool tilingPool(const Call& call) {
  const auto [window, rest] = packedOptions(call, 6);
  const Shape kernel{rest[1], rest[0]};
  require(kernel == window.strides && kernel[0] > 0 && kernel[1] > 0,
          "expected a window as large as its strides ", window.strides, ", found ", kernel);
  require(rest[2] == 0, "a fused activation is unsupported");
  return {ops::Pool::Kind::Max, kernel, window};
}

// The second result counts within each window, row by row. MediaPipe adds 0.1 to it.
Operands maxPoolWithArgmax(const Call& call) {
  Translator& build = call.build;
  const ops::Pool pool = tilingPool(call);
  const ValueId data = call.image();
  const auto placeInWindow = [&](ValueId counted, int axis) {
    const auto window = static_cast<double>(pool.kernel[axis - 2]);
    const ValueId size = build.sizes(data, axis, axis + 1);
    ValueId place = build.apply(Function::Remainder, {counted, size});
    if (pool.window.autoPad == AutoPad::SameUpper) {
      const ValueId last = build.withNumber(
          Function::Remainder, build.withNumber(Function::Add, size, window - 1), window);
      const ValueId pads =
          build.apply(Function::Sub, {build.scalar(DType::Int64, window - 1), last});
      place = build.apply(Function::Add, {place, build.withNumber(Function::Quotient, pads, 2)});
    }
    return build.withNumber(Function::Remainder, place, window);
  };
  const ValueId offsets = build.add(ops::PoolIndices{pool}, {data});
  const ValueId rows = build.apply(Function::Quotient, {offsets, build.sizes(data, 3)});
  const ValueId places = build.apply(
      Function::Add, {build.scaled(placeInWindow(rows, 2), static_cast<double>(pool.kernel[1])),
                      placeInWindow(offsets, 3)});
  return {{build.add(pool, {data}), true},
          {build.withNumber(Function::Add, build.cast(places, DType::Float32), 0.1), true}};
}

// 0, 1, ... as Float32, in that shape.
ValueId counting(Translator& build, const Shape& shape) {
  const auto count = static_cast<double>(elementCount(shape));
  return build.reshape(
      build.add(ops::Range{}, {build.scalar(DType::Float32, 0), build.scalar(DType::Float32, count),
                               build.scalar(DType::Float32, 1)}),
      shape);
}

// Each pixel of a window looks whether it is the one, which needs no scatter.
Operands maxUnpool(const Call& call) {
  Translator& build = call.build;
  const Shape kernel = tilingPool(call).kernel;
  const ValueId data = call.plain(0, 4);
  const ValueId places = build.unsqueeze(build.apply(Function::Floor, {call.plain(1, 4)}), {2, 4});
  const ValueId isChosen =
      build.apply(Function::Equal, {places, counting(build, {kernel[0], 1, kernel[1], 1})});
  const ValueId windows = build.apply(
      Function::Where, {isChosen, build.unsqueeze(data, {2, 4}), build.scalar(DType::Float32, 0)});
  const ValueId larger = build.apply(Function::Mul, {build.sizes(data, 1, 3), build.ints(kernel)});
  const ValueId result = build.reshapeTo(windows, {build.ints({0}), larger, build.sizes(data, 3)});
  return {{build.moved({result}), true}};
}

// Arithmetic on points in the plane, whose last axis holds x and y. It is elementwise, as a
// product on tensor cores would round the coordinates.
class Plane {
 public:
  explicit Plane(Translator& build) : build_(build) {}

  ValueId point(float x, float y) const {
    return build_.constant(HostTensor::of<float>({2}, {x, y}));
  }
  ValueId part(ValueId points, int64_t index) const {
    return build_.slice(points, -1, index, index + 1);
  }
  ValueId plus(ValueId a, ValueId b) const { return build_.apply(Function::Add, {a, b}); }
  ValueId minus(ValueId a, ValueId b) const { return build_.apply(Function::Sub, {a, b}); }
  ValueId times(ValueId a, ValueId b) const { return build_.apply(Function::Mul, {a, b}); }
  // By the matrix with these columns.
  ValueId mapped(ValueId points, ValueId first, ValueId second) const {
    return plus(times(part(points, 0), first), times(part(points, 1), second));
  }
  // The top of a column of matrices [N,4,4], as [N,1,2].
  ValueId column(ValueId matrices, int64_t index) const {
    return build_.transpose(part(build_.slice(matrices, 1, 0, 2), index), {0, 2, 1});
  }
  // For points [N,count,2].
  ValueId transformed(ValueId points, ValueId matrices) const {
    return plus(mapped(points, column(matrices, 0), column(matrices, 1)), column(matrices, 3));
  }

 private:
  Translator& build_;
};

Settings optionsOfSecondVersion(const Call& call) {
  require(call.op.version == 2, "expected version 2 of this op, found ", call.op.version);
  return namedOptions(call.op.customOptions);
}

ValueId matricesAt(const Call& call, size_t index) {
  return call.build.reshape(call.plain(index), {0, 4, 4});
}

// The matrix from a crop's pixels to the image's. The crop is upright along the line between two
// landmarks, and holds a subset of them with a margin.
Operands landmarksToMatrix(const Call& call) {
  Translator& build = call.build;
  const Plane plane(build);
  const Settings options = optionsOfSecondVersion(call);
  const ValueId landmarks = build.slice(call.plain(0, 3), 2, 0, 2);
  const auto picked = [&](const char* key, const Ints& indices) {
    const Shape& declared = call.inputTensor(0).openShape;
    require(!indices.empty(), "'", key, "' is missing");
    for (const int64_t index : indices) {
      require(
          index >= 0 && (declared.size() != 3 || declared[1] == kUnknown || index < declared[1]),
          "the landmark ", index, " of '", key, "' is not among ", declared);
    }
    return build.add(ops::Gather{1}, {landmarks, build.ints(indices)});
  };
  const auto one = [&](const char* key) { return picked(key, {options.integer(key)}); };
  const ValueId right = one("right_rotation_idx");
  const ValueId line = plane.minus(right, one("left_rotation_idx"));
  const ValueId points = picked("subset_idxs", options.integers("subset_idxs"));
  const float angle = options.number("target_rotation_radians", 0);
  const auto width = static_cast<float>(options.count("output_width"));
  const auto height = static_cast<float>(options.count("output_height"));
  const ValueId margin =
      plane.point(options.number("scale_x", 1) / width, options.number("scale_y", 1) / height);
  options.requireAllRead("");

  const ValueId length =
      build.apply(Function::Sqrt, {plane.mapped(line, plane.part(line, 0), plane.part(line, 1))});
  const ValueId direction =
      build.apply(Function::Where, {build.withNumber(Function::Equal, length, 0), plane.point(1, 0),
                                    build.apply(Function::Div, {line, length})});
  const float cosine = std::cos(angle);
  const float sine = std::sin(angle);
  // The crop's axes in the image.
  const ValueId alongX =
      plane.mapped(direction, plane.point(cosine, -sine), plane.point(sine, cosine));
  const ValueId alongY = plane.mapped(alongX, plane.point(0, 1), plane.point(-1, 0));
  const ValueId upright = plane.mapped(points, plane.times(alongX, plane.point(1, -1)),
                                       plane.times(alongY, plane.point(-1, 1)));
  const ValueId low = build.reduce(ops::Reduce::Kind::Min, upright, {1});
  const ValueId high = build.reduce(ops::Reduce::Kind::Max, upright, {1});
  const ValueId pixel = plane.times(plane.minus(high, low), margin);
  const ValueId corner = plane.minus(build.scaled(plane.plus(low, high), 0.5),
                                     plane.times(pixel, plane.point(width / 2, height / 2)));
  const ValueId first = plane.times(alongX, plane.part(pixel, 0));
  const ValueId columns =
      build.concat({first, plane.times(alongY, plane.part(pixel, 1)), build.scaled(first, 0),
                    plane.mapped(corner, alongX, alongY)},
                   1);
  const ValueId padded =
      build.add(ops::Pad{}, {build.transpose(columns, {0, 2, 1}), build.ints({0, 0, 0, 0, 2, 0})});
  std::vector<float> lastRows(16);
  lastRows[10] = lastRows[15] = 1;
  return {{plane.plus(padded, build.constant(HostTensor::of({4, 4}, lastRows)))}};
}

// A third coordinate stays as it is.
Operands transformLandmarks(const Call& call) {
  Translator& build = call.build;
  optionsOfSecondVersion(call).requireAllRead("");
  const ValueId landmarks = call.plain(0, 3);
  const ValueId moved = Plane(build).transformed(landmarks, matricesAt(call, 1));
  if (build.shape(landmarks)[2] == 2) return {{moved}};
  return {{build.concat({moved, build.slice(landmarks, 2, 2, INT64_MAX)}, 2)}};
}

// The width and height of images [N,C,H,W].
ValueId extentOf(Translator& build, ValueId images) {
  return build.cast(build.concat({build.sizes(images, 3), build.sizes(images, 2, 3)}, 0),
                    DType::Float32);
}

// From pixels, with the first one's centre at 0.5, to GridSample's -1 to 1.
ValueId asGrid(Translator& build, ValueId positions, ValueId extent) {
  return build.withNumber(Function::Sub,
                          build.apply(Function::Div, {positions, build.scaled(extent, 0.5)}), 1);
}

// A sample beyond the centres of the outer pixels is 0.
Operands transformTensor(const Call& call) {
  Translator& build = call.build;
  const Plane plane(build);
  const Settings options = optionsOfSecondVersion(call);
  const int64_t height = options.count("output_height");
  const int64_t width = options.count("output_width");
  options.requireAllRead("");
  const ValueId data = call.image();
  const ValueId matrices = matricesAt(call, 1);
  const auto column = [&](int64_t index) {
    return build.unsqueeze(plane.column(matrices, index), {1});
  };
  const auto steps = [&](const Shape& shape, int64_t index) {
    return plane.times(build.withNumber(Function::Add, counting(build, shape), 0.5), column(index));
  };
  const ValueId positions =
      plane.plus(plane.plus(steps({width, 1}, 0), steps({height, 1, 1}, 1)), column(3));
  const ValueId extent = extentOf(build, data);
  const ValueId isOutside = build.apply(
      Function::Or,
      {build.withNumber(Function::Less, positions, 0.5),
       build.apply(Function::Less, {build.withNumber(Function::Sub, extent, 0.5), positions})});
  constexpr double kFarOutside = -3;
  const ValueId grid = build.apply(
      Function::Where,
      {isOutside, build.scalar(DType::Float32, kFarOutside), asGrid(build, positions, extent)});
  return {{build.add(ops::GridSample{}, {data, grid}), true}};
}

// The second input has a position in pixels for each result.
Operands resampler(const Call& call) {
  Translator& build = call.build;
  namedOptions(call.op.customOptions).requireAllRead("T");
  const ValueId data = call.image();
  const ValueId positions = build.withNumber(Function::Add, call.plain(1, 4), 0.5);
  const ValueId grid = asGrid(build, positions, extentOf(build, data));
  return {{build.add(ops::GridSample{}, {data, grid}), true}};
}

constexpr OpRow kMediaPipeRows[] = {
    {"Convolution2DTransposeBias", "Deconvolution", 3, 3, transposedConvolutionWithBias},
    {"Landmarks2TransformMatrix", "Landmarks2TransformMatrix", 1, 1, landmarksToMatrix},
    {"MaxPoolingWithArgmax2D", "Pooling", 1, 1, maxPoolWithArgmax},
    {"MaxUnpooling2D", "MaxUnpool", 2, 2, maxUnpool},
    {"Resampler", "GridSample", 2, 2, resampler},
    {"TransformLandmarks", "TransformLandmarks", 2, 2, transformLandmarks},
    {"TransformTensorBilinear", "GridSample", 2, 2, transformTensor},
};

}  // namespace

std::span<const OpRow> mediaPipeRows() { return kMediaPipeRows; }

}  // namespace saker::tflite
