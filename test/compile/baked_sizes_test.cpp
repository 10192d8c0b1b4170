// At other sizes than the declared ones, a model gives what an export for those sizes would give,
// or an error that names the layer.
#include <gmock/gmock.h>

#include "graph/ops/indexing.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"
#include "support/errors.hpp"
#include "support/sketch.hpp"

namespace saker::test {
namespace {

// Writes a model as a tracing exporter does: the sizes that it asks the sketch for are constants.
using Export = ValueId (*)(Sketch& s, ValueId x);

struct SizedModel {
  const char* name;
  Shape declared;
  Shape given;
  Export write;
  const char* refusingLayer = nullptr;
};

HostTensor resultAt(const SizedModel& model, const Shape& exportedFor) {
  Sketch s;
  s.output(model.write(s, s.input(exportedFor)));
  return run(s.graph(), {randomTensor(model.given, 7)}, configuration("cpu")).outputs[0];
}

int64_t sizeOfAxis(Sketch& s, ValueId x, size_t axis) { return s.shape(x)[axis]; }
ValueId cellsOf(Sketch& s, ValueId x) { return s.reshape(x, {0, 0, -1}); }
ValueId indexOf(Sketch& s, int64_t index) {
  return s.constant(HostTensor::scalar(DType::Int64, index));
}
ValueId bestTwo(Sketch& s, ValueId x) { return s.addMany(ops::TopK{}, {x, s.ints({2})}, 2)[1]; }
ValueId resizedTo(Sketch& s, ValueId x, const Shape& sizes, const Ints& axes = {}) {
  return s.add(ops::Resize{.axes = axes}, {x, kNoValue, kNoValue, s.ints(sizes)});
}

const Shape kOne{1, 4, 8, 12};
const Shape kTwo{2, 4, 8, 12};
const Shape kTurned{1, 4, 12, 8};
const Shape kLarger{1, 4, 16, 24};

// clang-format off
const SizedModel kBakedModels[] = {
    {"batch in a reshape", {1, 4, 8, 8}, {2, 4, 8, 8},
     [](Sketch& s, ValueId x) { return s.reshape(x, {sizeOfAxis(s, x, 0), -1, 4}); }, "Reshape1"},
    {"larger batch in a reshape", {4, 4, 8, 12}, kTwo,
     [](Sketch& s, ValueId x) { return s.reshape(x, {sizeOfAxis(s, x, 0), -1}); }, "Reshape1"},
    {"batch behind the steps", {5, 1, 4}, {5, 2, 4},
     [](Sketch& s, ValueId x) { return s.reshape(x, {-1, sizeOfAxis(s, x, 1), 4}); }, "Reshape1"},
    {"batch after a squeeze", {1, 4, 1, 1}, {2, 4, 1, 1},
     [](Sketch& s, ValueId x) { return s.reshape(s.add(ops::Squeeze{}, {x}), {1, -1}); }, "Reshape2"},
    {"pixels that become images", kOne, kLarger,
     [](Sketch& s, ValueId x) { return s.reshape(x, {-1, 4 * 8 * 12}); }, "Reshape1"},
    {"grid", kOne, kTurned,
     [](Sketch& s, ValueId x) { return s.apply(Function::Add, {cellsOf(s, x), s.random({96})}); }, "Add2"},
    {"anchors of two levels", kOne, kTurned,
     [](Sketch& s, ValueId x) {
       const ValueId coarse = cellsOf(s, s.conv(x, 4, {.stride = 2}));
       return s.apply(Function::Mul, {s.concat({coarse, cellsOf(s, x)}, 2), s.random({120})});
     }, "Mul5"},
    {"dense layer", kOne, kTurned,
     [](Sketch& s, ValueId x) { return s.dense(s.add(ops::Flatten{}, {x}), 3); }, "MatMul2"},
    {"tokens back to a map", kOne, kTurned,
     [](Sketch& s, ValueId x) { return s.reshape(cellsOf(s, x), {-1, 4, 8, 12}); }, "Reshape2"},
    {"tokens back to rows", kOne, kLarger,
     [](Sketch& s, ValueId x) { return s.reshape(cellsOf(s, x), {1, 4, -1, 12}); }, "Reshape2"},
    {"constant for each image", kTwo, kOne,
     [](Sketch& s, ValueId x) { return s.apply(Function::Add, {x, s.random({2, 1, 1, 1})}); }, "Add1"},
    {"first image", kOne, kTwo,
     [](Sketch& s, ValueId x) { return s.add(ops::Gather{0}, {x, indexOf(s, 0)}); }, "Gather1"},
    {"crop of the padding", kOne, kLarger,
     [](Sketch& s, ValueId x) { return s.slice(s.pad(x, {0, 0, 0, 0, 0, 0, 2, 0}), 2, 0, 8); }, "Slice2"},
    {"batch in a resize", kOne, kTwo,
     [](Sketch& s, ValueId x) { return resizedTo(s, x, {1, 4, 5, 5}); }, "Resize1"},
    {"resize to the input", kOne, kLarger,
     [](Sketch& s, ValueId x) { return resizedTo(s, s.conv(x, 2, {.stride = 2}), {8, 12}, {2, 3}); }, "Resize2"},
    {"indices for one image", {1, 6}, {2, 6},
     [](Sketch& s, ValueId x) {
       return s.add(ops::GatherElements{1}, {x, s.constant(HostTensor::of<int64_t>({1, 2}, {0, 1}))});
     }, "GatherElements1"},
    {"rows of all images", {1, 6}, {2, 6},
     [](Sketch& s, ValueId x) {
       const ValueId best = bestTwo(s, x);
       return s.add(ops::Gather{0}, {s.reshape(x, {-1}), best});
     }, "Gather3"},
    {"row of a peak", kOne, kLarger,
     [](Sketch& s, ValueId x) {
       return s.apply(Function::Quotient, {bestTwo(s, cellsOf(s, x)), indexOf(s, 12)});
     }, "Quotient3"},
    {"window of the whole map", kOne, {1, 4, 12, 18},
     [](Sketch& s, ValueId x) {
       const Shape map = spatialSizes(s.shape(x));
       return s.add(ops::Pool{.kernel = map, .window = {.strides = map}}, {x});
     }, "Pool1"},
    {"sum over its count", kOne, kLarger,
     [](Sketch& s, ValueId x) {
       const ValueId sums = s.add(ops::Reduce{}, {x, s.ints({2, 3})});
       return s.apply(Function::Div, {sums, s.number(elementCount(s.shape(x), 2, 4))});
     }, "Div2"},
    {"upper half", kOne, kLarger,
     [](Sketch& s, ValueId x) { return s.slice(x, 2, 0, sizeOfAxis(s, x, 2) / 2); }, "Slice1"},
};

const SizedModel kFreeModels[] = {
    {"convolutions", kOne, {3, 4, 13, 7},
     [](Sketch& s, ValueId x) { return s.conv(s.batchNorm(s.conv(x, 6, {.kernel = 3, .stride = 2})), 2); }},
    {"classifier", kOne, {3, 4, 12, 8},
     [](Sketch& s, ValueId x) {
       const ValueId means = s.add(ops::Reduce{ops::Reduce::Kind::Mean}, {x, s.ints({2, 3})});
       return s.dense(s.reshape(means, {-1, 4}), 5);
     }},
    {"dense layer in a batch", kOne, kTwo,
     [](Sketch& s, ValueId x) { return s.dense(s.reshape(x, {-1, 4 * 8 * 12}), 3); }},
    {"grid in a batch", kOne, kTwo,
     [](Sketch& s, ValueId x) { return s.apply(Function::Add, {cellsOf(s, x), s.random({96})}); }},
    {"rows of boxes", kOne, {1, 4, 5, 7},
     [](Sketch& s, ValueId x) { return s.reshape(s.transpose(s.conv(x, 8), {0, 2, 3, 1}), {1, -1, 4}); }},
    {"boxes of two levels", kOne, kTurned,
     [](Sketch& s, ValueId x) {
       const auto flat = [&](ValueId map) { return s.add(ops::Flatten{}, {s.transpose(map, {0, 2, 3, 1})}); };
       const ValueId both = s.concat({flat(x), flat(s.conv(x, 8, {.stride = 2}))}, 1);
       return s.apply(Function::Mul, {s.reshape(both, {0, -1, 4}), s.random({4})});
     }},
    {"computed grid", kOne, kTurned,
     [](Sketch& s, ValueId x) {
       const ValueId cells = cellsOf(s, x);
       const ValueId count = s.add(ops::Gather{0}, {s.add(ops::ShapeOf{}, {cells}), indexOf(s, 2)});
       const ValueId places = s.add(ops::Range{}, {indexOf(s, 0), count, indexOf(s, 1)});
       const ops::Elementwise asFloats{ScalarProgram::cast(DType::Int64, DType::Float32)};
       return s.apply(Function::Add, {cells, s.add(asFloats, {places})});
     }},
    {"attention", kOne, kTurned,
     [](Sketch& s, ValueId x) {
       const ValueId cells = cellsOf(s, x);
       const ValueId scores = s.add(ops::MatMul{}, {s.transpose(cells, {0, 2, 1}), cells});
       return s.add(ops::MatMul{}, {cells, s.add(ops::Softmax{}, {scores})});
     }},
    {"first and last token", kOne, kLarger,
     [](Sketch& s, ValueId x) { return s.add(ops::Gather{2}, {cellsOf(s, x), s.ints({0, -1})}); }},
    {"every other row", kOne, kLarger,
     [](Sketch& s, ValueId x) { return s.slice(x, 2, 1, INT64_MAX, 2); }},
    {"resize of the input", kOne, kLarger,
     [](Sketch& s, ValueId x) { return s.conv(resizedTo(s, x, {8, 12}, {2, 3}), 2); }},
};
// clang-format on

TEST(BakedSizes, AreAnErrorThatNamesTheLayer) {
  for (const SizedModel& model : kBakedModels) {
    EXPECT_THAT(errorOf([&] { resultAt(model, model.declared); }),
                AllOf(testing::HasSubstr(text("layer '", model.refusingLayer, "'")),
                      testing::HasSubstr("dynamic axes")))
        << model.name;
  }
}

TEST(BakedSizes, AreNotFoundWhereTheResultIsRight) {
  for (const SizedModel& model : kFreeModels) {
    SCOPED_TRACE(model.name);
    EXPECT_LE(relativeError(resultAt(model, model.declared), resultAt(model, model.given)), 1e-6);
  }
}

}  // namespace
}  // namespace saker::test
