// References of elementwise work, convolutions, products and attention.
#include "graph/ops/linear.hpp"

#include "cpu/cpu.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/reduction.hpp"
#include "parallel.hpp"
#include "reference/arithmetic.hpp"
#include "reference/reference.hpp"
#include "sliding_window.hpp"

namespace saker::cpu {
namespace {

void runProgram(const ScalarProgram& program, std::span<const HostTensor> inputs,
                const HostTensor& output) {
  std::vector<Layout> layouts;
  std::vector<const void*> addresses;
  for (const HostTensor& input : inputs) {
    layouts.push_back(input.layout());
    addresses.push_back(input.data());
  }
  ElementLoop(program, layouts, output.layout()).run(addresses, output.data());
}

void elementwise(const ops::Elementwise& op, const Tensors& io) {
  runProgram(op.program, io.inputs, io.output());
}

// The operands and the result of a convolution or a product, in a wide type.
template <class T>
class WideOperands {
 public:
  // `channels` is the length of the bias.
  WideOperands(const Tensors& io, int64_t channels)
      : io_(io),
        data_(io.inputs[ops::kData].converted(dtypeOf<T>())),
        weights_(io.inputs[ops::kWeights].converted(dtypeOf<T>())),
        bias_(io.has(ops::kBias) ? io.inputs[ops::kBias].converted(dtypeOf<T>())
                                 : HostTensor::zeros(dtypeOf<T>(), {channels})),
        result_(dtypeOf<T>(), io.output().shape()) {}

  const T* data() const { return static_cast<const T*>(data_.data()); }
  const T* weights() const { return static_cast<const T*>(weights_.data()); }
  const T* bias() const { return static_cast<const T*>(bias_.data()); }
  T* result() const { return static_cast<T*>(result_.data()); }

  void finish(const ScalarProgram& epilogue) const {
    if (epilogue.empty()) return store(result_, io_.output());
    std::vector<HostTensor> operands{result_};
    for (size_t i = ops::epilogueOperand(1); i < io_.inputs.size(); ++i) {
      operands.push_back(io_.inputs[i]);
    }
    runProgram(epilogue, operands, io_.output());
  }

 private:
  Tensors io_;
  HostTensor data_;
  HostTensor weights_;
  HostTensor bias_;
  HostTensor result_;
};

// A transposed convolution slides its window over the output, and spreads where the other gathers.
template <class T>
void convolve(const SlidingWindow& window, int64_t groups, bool transposed,
              const ScalarProgram& epilogue, const Tensors& io) {
  const Shape& dataShape = io.inputs[ops::kData].shape();
  const int64_t channels = dataShape[1];
  const int64_t filters = io.output().shape()[1];
  const int64_t groupChannels = channels / groups;
  const int64_t groupFilters = filters / groups;
  const int64_t dataPixels = transposed ? window.outputPixels() : window.inputPixels();
  const int64_t resultPixels = transposed ? window.inputPixels() : window.outputPixels();
  const WideOperands<T> wide(io, filters);

  const auto computePlane = [&](int64_t image, int64_t filter) {
    T* result = wide.result() + (image * filters + filter) * resultPixels;
    std::fill_n(result, resultPixels, wide.bias()[filter]);
    const int64_t firstChannel = filter / groupFilters * groupChannels;
    const T* data = wide.data() + (image * channels + firstChannel) * dataPixels;
    const int64_t firstKernel =
        transposed ? firstChannel * groupFilters + filter % groupFilters : filter * groupChannels;
    const T* weights = wide.weights() + firstKernel * window.taps();
    const int64_t weightStep = (transposed ? groupFilters : 1) * window.taps();
    for (int64_t position = 0; position < window.outputPixels(); ++position) {
      window.forEachTap(position, [&](int64_t covered, int64_t tap) {
        const int64_t source = transposed ? position : covered;
        T sum = 0;
        for (int64_t channel = 0; channel < groupChannels; ++channel) {
          sum += data[channel * dataPixels + source] * weights[channel * weightStep + tap];
        }
        result[transposed ? covered : position] += sum;
      });
    }
  };
  const int64_t planeCost = window.outputPixels() * window.taps() * groupChannels;
  parallelFor(dataShape[0] * filters, planeCost, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane)
      computePlane(plane / filters, plane % filters);
  });
  wide.finish(epilogue);
}

template <class Convolution>
void convolution(const Convolution& op, const Tensors& io) {
  constexpr bool kTransposed = std::is_same_v<Convolution, ops::ConvTranspose>;
  const HostTensor& data = io.inputs[ops::kData];
  WindowGeometry geometry = op.geometry(data.shape(), io.inputs[ops::kWeights].shape());
  if (kTransposed) std::swap(geometry.input, geometry.output);
  withWideType(data.type(), [&]<class T>(T) {
    convolve<T>(SlidingWindow(geometry), op.groups, kTransposed, op.epilogue, io);
  });
}

void fused(const ops::Fused& op, const Tensors& io) {
  std::vector<HostTensor> values(io.inputs.begin(), io.inputs.end());
  std::vector<TensorInfo> infos;
  infos.reserve(values.size());
  for (const HostTensor& input : values) infos.push_back({input.type(), input.shape(), input});
  infos = op.valuesFor(std::move(infos), io.outputs.size());
  for (const ops::Fused::Part& part : op.body) {
    std::vector<HostTensor> read;
    read.reserve(part.inputs.size());
    for (const int64_t value : part.inputs)
      read.push_back(value < 0 ? HostTensor() : values[value]);
    if (&part == &op.body.back())
      return evaluate(part.op, read, io.outputs.subspan(op.showsMiddle ? 1 : 0));
    const TensorInfo& result = infos[values.size()];
    const bool isShown = op.showsMiddle && &part + 1 == &op.body.back();
    values.push_back(isShown ? io.outputs[0] : HostTensor(result.type, *result.shape));
    evaluate(part.op, read, {&values.back(), 1});
  }
}

Shape batchAxes(const Shape& shape) {
  return {shape.begin(), shape.end() - std::min(rankOf(shape), 2)};
}

// For each matrix of the broadcast batch, the number of the operand's own.
Ints matrixNumbers(const Shape& own, const Shape& batch) {
  const Ints numbers = identityPermutation(static_cast<int>(elementCount(own)));
  Ints repeated(elementCount(batch));
  copyElements(numbers.data(), Layout::dense(DType::Int64, own).broadcastTo(batch), repeated.data(),
               Layout::dense(DType::Int64, batch));
  return repeated;
}

template <class T>
void multiply(const ops::MatMul& op, const Tensors& io) {
  const Shape& left = io.inputs[ops::kData].shape();
  const Shape& right = io.inputs[ops::kWeights].shape();
  const int64_t rows = left.size() > 1 ? left[left.size() - 2] : 1;
  const int64_t depth = left.back();
  const int64_t columns = right.size() > 1 ? right.back() : 1;
  const Shape batch = broadcastShapes(batchAxes(left), batchAxes(right));
  const Ints leftNumbers = matrixNumbers(batchAxes(left), batch);
  const Ints rightNumbers = matrixNumbers(batchAxes(right), batch);
  const WideOperands<T> wide(io, columns);
  parallelFor(elementCount(batch) * rows, depth * columns, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* factors = wide.data() + (leftNumbers[row / rows] * rows + row % rows) * depth;
      const T* matrix = wide.weights() + rightNumbers[row / rows] * depth * columns;
      T* sums = wide.result() + row * columns;
      std::copy_n(wide.bias(), columns, sums);
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t j = 0; j < columns; ++j) sums[j] += factors[k] * matrix[k * columns + j];
      }
    }
  });
  wide.finish(op.epilogue);
}

void matMul(const ops::MatMul& op, const Tensors& io) {
  withWideType(io.inputs[ops::kData].type(), [&]<class T>(T) { multiply<T>(op, io); });
}

// In place. Gives `values` again.
HostTensor apply(Function function, const HostTensor& values, const HostTensor& operand) {
  const std::array operands{values, operand.converted(values.type())};
  runProgram(ScalarProgram::single(function, {values.type(), values.type()}), operands, values);
  return values;
}

void attention(const ops::Attention& op, const Tensors& io) {
  const HostTensor& query = io.inputs[0];
  const HostTensor& key = io.inputs[1];
  Shape shape = query.shape();
  shape[3] = key.shape()[2];
  const HostTensor scores(query.type(), shape);
  evaluate(ops::MatMul{}, std::array{query, key.transposed({0, 1, 3, 2})}, {&scores, 1});
  apply(Function::Mul, scores, HostTensor::scalar(DType::Float32, op.scale));
  if (const HostTensor mask = io.input(ops::Attention::kMask)) {
    Shape repeated = ops::Attention::maskShapeFor(query.shape(), key.shape(), mask.shape());
    repeated.insert(repeated.begin(), shape[0] / repeated[0]);
    apply(Function::Add, scores.reshaped(repeated), mask);
  }
  if (const HostTensor rows = io.input(ops::Attention::kRowTerm)) {
    const HostTensor& columns = io.inputs[ops::Attention::kColumnTerm];
    const Shape grid{elementCount(shape, 0, 3), rows.shape().back(), columns.shape().back()};
    apply(Function::Add, scores.reshaped(grid), rows.reshaped({grid[0], grid[1], 1}));
    apply(Function::Add, scores.reshaped(grid), columns.reshaped({grid[0], 1, grid[2]}));
  }
  evaluate(ops::Softmax{}, {&scores, 1}, {&scores, 1});
  evaluate(ops::MatMul{}, std::array{scores, io.inputs[2]}, io.outputs);
}

void linearAttention(const ops::LinearAttention& op, const Tensors& io) {
  const auto product = [](const HostTensor& left, const HostTensor& right) {
    Shape shape = left.shape();
    shape.back() = right.shape().back();
    HostTensor result(left.type(), shape);
    evaluate(ops::MatMul{}, std::array{left, right}, {&result, 1});
    return result;
  };
  const auto number = [](float value) { return HostTensor::scalar(DType::Float32, value); };
  const auto features = [&](const HostTensor& input) {
    return apply(Function::Max,
                 HostTensor::fromBytes(input.type(), input.shape(), input.data(), input.bytes()),
                 number(op.rectifies ? 0 : -INFINITY));
  };
  const HostTensor query = features(io.inputs[0]);
  const HostTensor key = features(io.inputs[1]).transposed({0, 1, 3, 2});
  const HostTensor ones =
      apply(Function::Add, HostTensor::zeros(key.type(), {key.shape()[3], 1}), number(1));
  const HostTensor totals =
      apply(Function::Add, product(query, product(key, ones)), number(op.epsilon));
  store(apply(Function::Div, product(query, product(key, io.inputs[2])), totals), io.output());
}

}  // namespace

void addLinearReferences(ReferenceTable& table) {
  table.add(elementwise);
  table.add(convolution<ops::Conv>);
  table.add(convolution<ops::ConvTranspose>);
  table.add(fused);
  table.add(matMul);
  table.add(attention);
  table.add(linearAttention);
}

}  // namespace saker::cpu
