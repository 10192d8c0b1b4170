#include "tensor_runner.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "samples.hpp"
#include "types.hpp"

namespace saker::triton {
namespace {

// Other sizes borrow the choices of the nearest tuned one.
constexpr int64_t kTunedBatchRatio = 4;
// Memory grows in a plan's first run, which makes the second count as a first again. The third
// captures a CUDA graph, and the last prepares that for other addresses.
constexpr int kWarmUpsOnGpu = 4;

size_t bytesOfAll(const std::vector<Tensor>& tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.bytes();
  return bytes;
}

bool liesReady(const Buffer& buffer, const Place& place, ElementType type) {
  return buffer.place == place && buffer.bytes > 0 &&
         reinterpret_cast<uintptr_t>(buffer.data) % bytesOf(type) == 0;
}

bool overlap(const Buffer& a, const Buffer& b) {
  return std::less()(a.data, b.data + b.bytes) && std::less()(b.data, a.data + a.bytes);
}

}  // namespace

TensorRunner::TensorRunner(const Engine& engine, Signature signature, size_t maxInputBytes)
    : signature_(std::move(signature)),
      maxInputBytes_(maxInputBytes),
      place_(placeOf(engine)),
      context_(engine),
      runOptions_{.outputDevice = engine.device()},
      staging_(signature_.inputs.size()),
      outputs_(signature_.outputs.size()),
      wasAsStated_(outputs_.size()) {
  for (const Port& output : signature_.outputs) runOptions_.outputs.push_back(output.name);
  if (const std::optional<std::vector<Port>> inputs = usualInputs()) {
    preparePlans(*inputs);
    warmUp(*inputs);
  } else {
    engine.options().log(LogLevel::Warning,
                         "the inputs have open sizes, so the first request of each shape waits for "
                         "its plan: give their dims in config.pbtxt, or the parameter 'range'");
  }
}

std::optional<std::vector<Port>> TensorRunner::usualInputs() const {
  std::vector<Port> inputs = withRows(signature_.inputs, signature_.maxBatch);
  for (Port& input : inputs) {
    const std::optional<Shape> usual = context_.engine().defaultShape(input.name);
    const bool hasRange = context_.engine().options().shapeRanges.contains(input.name);
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] != -1) continue;
      if (!usual || (axis == 0 && !hasRange)) return std::nullopt;
      input.shape[axis] = usual->at(axis);
    }
  }
  return inputs;
}

std::vector<Port> TensorRunner::withRows(std::vector<Port> inputs, int64_t rows) const {
  if (!isBatched()) return inputs;
  for (Port& input : inputs) input.shape[0] = rows;
  return inputs;
}

// The CPU has nothing to tune. A GPU gets its other plans from the warm-up.
void TensorRunner::preparePlans(const std::vector<Port>& inputs) const {
  const Engine& engine = context_.engine();
  engine.prepare(inputs, runOptions_.outputs);
  for (int64_t rows = 1; rows < signature_.maxBatch;
       rows = place_.device == Device::Cpu ? rows + 1 : rows * kTunedBatchRatio) {
    engine.prepare(withRows(inputs, rows), runOptions_.outputs);
  }
}

void TensorRunner::warmUp(const std::vector<Port>& inputs) {
  const bool isOnGpu = place_.device == Device::Cuda;
  std::vector<Tensor> staged;
  std::vector<Tensor> elsewhere;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor blank = blankSample(inputs[i]);
    staged.push_back(tensorOver(stagingFor(i, blank.bytes()), blank.type(), blank.shape()));
    blank.copyTo(staged.back());
    if (isOnGpu) elsewhere.push_back(blank.to(place_.device, place_.index));
  }
  const auto runAt = [&](const std::vector<Tensor>& memory, int64_t rows) {
    std::vector<Tensor> tensors;
    for (const Port& input : withRows(inputs, rows)) {
      tensors.push_back(tensorOver(bufferOf(memory[tensors.size()]), input.type, input.shape));
    }
    compute(tensors, rows, Replies(outputs_.size()));
  };
  const int64_t most = std::max<int64_t>(signature_.maxBatch, 1);
  try {
    runAt(staged, most);
    sizesAreFixed_ = !isDynamic(context_.plan()) &&
                     std::ranges::all_of(withRows(signature_.inputs, 1), isFixed, &Port::shape);
    if (!isOnGpu) return;
    copier_.reserve(std::max(bytesOfAll(staged), bytesOfAll(outputs_)));
    for (int pass = 1; pass <= kWarmUpsOnGpu; ++pass) {
      for (int64_t rows = most; rows >= 1; --rows) {
        runAt(pass < kWarmUpsOnGpu ? staged : elsewhere, rows);
      }
    }
  } catch (const cv::Exception& error) {  // as for an input of sizes, which blanks do not fit
    context_.engine().options().log(LogLevel::Warning, text("no warm-up: ", error.what()));
  }
}

// Triton has checked the types, and the shapes against the configuration.
Job TensorRunner::admit(Request& request) const {
  Job job{.request = &request};
  for (const Port& port : signature_.inputs) {
    Input input = request.input(port.name);
    if (port.shape.empty()) input.shape.clear();
    if (isBatched()) job.rows = input.shape.at(0);
    // In floating point, where no shape wraps around.
    const double bytes =
        std::accumulate(input.shape.begin(), input.shape.end(),
                        static_cast<double>(bytesOf(port.type)), std::multiplies());
    expect(job.rows > 0 && bytes == static_cast<double>(input.bytes), "input '", port.name,
           "' has ", input.bytes, " bytes, which do not fit its shape ", input.shape);
    const bool isOpen = std::ranges::count(port.shape, -1) > (isBatched() ? 1 : 0) &&
                        !context_.engine().options().shapeRanges.contains(port.name);
    expect(!isOpen || input.bytes / job.rows <= maxInputBytes_, "input '", port.name, "' of ",
           input.shape, " is over the limit of ", maxInputBytes_ >> 20, " MiB (max_input_mib)");
    job.inputs.push_back(std::move(input));
  }
  return job;
}

bool TensorRunner::fitTogether(const Job& first, const Job& second) const {
  const auto haveSameRows = [](const Input& a, const Input& b) {
    return std::equal(a.shape.begin() + 1, a.shape.end(), b.shape.begin() + 1, b.shape.end());
  };
  return isBatched() && std::ranges::equal(first.inputs, second.inputs, haveSameRows);
}

void TensorRunner::run(std::span<Job> jobs, Times& times) {
  int64_t rows = 0;
  for (const Job& job : jobs) rows += job.rows;
  const std::vector<Tensor> inputs = gather(jobs, rows);
  const Replies replies = jobs.size() == 1 ? openReplies(jobs[0]) : Replies(outputs_.size());
  std::vector<Tensor> results;
  times.computeStart = Times::now();
  try {
    results = compute(inputs, rows, replies);
  } catch (const cv::Exception&) {
    // Shapes that have no plan are the client's fault.
    std::vector<Port> ports = signature_.inputs;
    for (size_t i = 0; i < ports.size(); ++i) ports[i].shape = inputs[i].shape();
    if (jobs.size() == 1) {
      blaming("the shapes do not fit", [&] { context_.engine().plan(ports, runOptions_.outputs); });
    }
    throw;
  }
  times.computeEnd = Times::now();
  scatter(jobs, rows, results, replies);
}

Buffer TensorRunner::stagingFor(size_t input, size_t bytes) {
  Tensor& staging = staging_[input];
  if (staging.empty() || staging.bytes() < bytes) {
    const auto size = static_cast<int64_t>(std::max({bytes, staging.bytes() * 3 / 2, size_t{1}}));
    staging = {};
    staging = Tensor(ElementType::UInt8, {size}, place_.device, place_.index);
  }
  return bufferOf(staging).slice(0, bytes);
}

std::vector<Tensor> TensorRunner::gather(std::span<const Job> jobs, int64_t rows) {
  std::vector<Tensor> tensors;
  std::vector<Split> splits;
  for (size_t i = 0; i < signature_.inputs.size(); ++i) {
    const ElementType type = signature_.inputs[i].type;
    Shape shape = jobs[0].inputs[i].shape;
    if (isBatched()) shape[0] = rows;
    Split split;
    size_t bytes = 0;
    for (const Job& job : jobs) {
      const Input& input = job.inputs[i];
      split.pieces.insert(split.pieces.end(), input.pieces.begin(), input.pieces.end());
      bytes += input.bytes;
    }
    if (split.pieces.size() == 1 && liesReady(split.pieces[0], place_, type)) {
      tensors.push_back(tensorOver(split.pieces[0], type, shape));
    } else {
      split.whole = stagingFor(i, bytes);
      tensors.push_back(tensorOver(split.whole, type, shape));
      splits.push_back(std::move(split));
    }
  }
  copier_.gather(splits);
  return tensors;
}

Shape TensorRunner::statedShape(size_t output, int64_t rows) const {
  Shape shape = signature_.outputs[output].shape;
  if (isBatched()) shape[0] = rows;
  return shape;
}

// Triton has no scalars.
Shape TensorRunner::shapeOf(const Tensor& result, size_t output, int64_t rows) const {
  const Shape& shape = result.shape();
  if (shape.empty()) return {1};
  const size_t rank = signature_.outputs[output].shape.size();
  return isBatched() && rows == 1 ? withBatchAxis(shape, rank) : shape;
}

TensorRunner::Replies TensorRunner::openReplies(const Job& job) const {
  Replies replies(outputs_.size());
  for (size_t i = 0; i < replies.size(); ++i) {
    const Port& port = signature_.outputs[i];
    if (!sizesAreFixed_ || !wasAsStated_[i] || !job.request->wants(port.name)) continue;
    const Shape shape = statedShape(i, job.rows);
    const size_t bytes =
        std::accumulate(shape.begin(), shape.end(), bytesOf(port.type), std::multiplies());
    replies[i] = job.request->addOutput(port.name, dataTypeOf(port.type), shape, bytes, place_);
  }
  return replies;
}

// All outputs are computed whichever are asked for, as each choice would need plans of its own.
// They go straight into the replies, unless the client has put those over its other tensors.
std::vector<Tensor> TensorRunner::compute(const std::vector<Tensor>& inputs, int64_t rows,
                                          const Replies& replies) {
  std::vector<Buffer> taken(inputs.size());
  std::ranges::transform(inputs, taken.begin(), bufferOf);
  std::vector<Tensor> results = outputs_;
  for (size_t i = 0; i < replies.size(); ++i) {
    const Buffer reply = replies[i].value_or(Buffer());
    const ElementType type = signature_.outputs[i].type;
    if (!liesReady(reply, place_, type) ||
        std::ranges::any_of(taken, std::bind_front(overlap, reply))) {
      continue;
    }
    results[i] = tensorOver(reply, type, statedShape(i, rows));
    taken.push_back(reply);
  }
  context_.run(inputs, results, runOptions_);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].data() != replies[i].value_or(Buffer()).data) outputs_[i] = results[i];
    const Port& port = signature_.outputs[i];
    const Shape shape = shapeOf(results[i], i, rows);
    wasAsStated_[i] = results[i].type() == port.type && shape == statedShape(i, rows);
    if (results[i].type() != port.type) {
      throw std::runtime_error(text("output '", port.name, "' is ", configNameOf(port.type),
                                    " in config.pbtxt, but ", configNameOf(results[i].type()),
                                    " in the model"));
    }
    if (isBatched() && shape[0] != rows) {
      throw std::runtime_error(text("output '", port.name, "' is ", shape, " for a batch of ", rows,
                                    ", so it has no batch axis: remove max_batch_size"));
    }
    if (replies[i] && !wasAsStated_[i]) {
      throw std::runtime_error(text("output '", port.name, "' is ", statedShape(i, rows),
                                    " in config.pbtxt, but ", shape, " for this request: give ",
                                    "it -1 where its size varies"));
    }
  }
  return results;
}

void TensorRunner::scatter(std::span<const Job> jobs, int64_t rows,
                           const std::vector<Tensor>& results, const Replies& replies) {
  std::vector<Split> splits;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [name, type, sizes] = signature_.outputs[i];
    Split& split = splits.emplace_back(Split{bufferOf(results[i])});
    if (const std::optional<Buffer>& reply = replies[i]) {
      if (reply->data != split.whole.data) split.pieces.push_back(*reply);
      continue;
    }
    Shape shape = shapeOf(results[i], i, rows);
    for (const Job& job : jobs) {
      if (isBatched()) shape[0] = job.rows;
      Buffer piece{.bytes = split.whole.bytes / rows * job.rows};
      try {
        if (!job.request->hasFailed() && job.request->wants(name)) {
          piece = job.request->addOutput(name, dataTypeOf(type), shape, piece.bytes, place_);
        }
      } catch (const std::exception& error) {  // as for shared memory that is too small
        job.request->fail(error);
      }
      split.pieces.push_back(piece);
    }
  }
  copier_.scatter(splits);
}

}  // namespace saker::triton
