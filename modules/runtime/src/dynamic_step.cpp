// Does during the run what the compiler does for static steps: shapes, views, layouts and memory.
#include "dynamic_step.hpp"

#include <algorithm>
#include <bit>

#include "compile/operand_rules.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"
#include "tensor_views.hpp"

namespace saker {
namespace {

// Each count that a convolution or a product meets is tuned for, so counts are rounded up.
int64_t bucketOf(int64_t count) {
  constexpr uint64_t kSmallest = 8;
  return static_cast<int64_t>(std::bit_ceil(std::max(static_cast<uint64_t>(count), kSmallest)));
}

int64_t alignedOffset(const TensorView& view) {
  const uintptr_t misalignment = reinterpret_cast<uintptr_t>(view.data) % kBufferAlignment;
  return static_cast<int64_t>(misalignment / sizeOf(view.layout.type));
}

Layout withRows(Layout layout, int64_t rows) {
  layout.shape[0] = rows;
  return layout;
}

class DynamicStep {
 public:
  DynamicStep(Frame& frame, size_t index)
      : frame_(frame), planned_(frame.executable.plan->steps[index]), name_(text(index, ":")) {
    step_.inputs = planned_.inputs;
    infos_.resize(step_.inputs.size());
    for (size_t i = 0; i < step_.inputs.size(); ++i) readInput(i);
    results_ = step_.op.infer(inputs_, planned_.outputs.size());
    for (const TensorInfo& result : results_) require(result.isStatic(), "a size is still unknown");
  }

  void run() {
    const Op& op = step_.op;
    if (isViewOp(op)) {
      makeViews();
    } else if (const auto* shapeOf = op.as<ops::ShapeOf>()) {
      deliver(0, hostTensorOf(frame_, HostTensor::ofInts(shapeOf->select(views_[0].layout.shape))));
    } else if (op.is<ops::Transfer>()) {
      deliver(0, movedTo(frame_, views_[0], deviceOf(0)));
    } else if (op.is<ops::Concat>()) {
      concatenate();
    } else if (scattersNothing()) {
      const TensorView result = outputTensor(0, kAnyOperand);
      copyTensors(frame_, {views_.data(), 1}, {&result, 1});
    } else if (touchesEmptyTensor()) {
      evaluateOnHost();
    } else {
      compute();
    }
  }

 private:
  void readInput(size_t index) {
    Operand& operand = step_.inputs[index];
    const TensorView& view =
        views_.emplace_back(operand.present ? frame_.viewOf(operand) : TensorView{});
    if (operand.present && !operand.constant && step_.op.signature().isParameter(index)) {
      const HostTensor value = readOnHost(frame_, view);
      operand = {.present = true, .layout = value.layout(), .constant = value};
      name_ += text(value.shape()).append(static_cast<const char*>(value.data()), value.bytes());
    }
    infos_[index] = {computedAs(view.layout.type), view.layout.shape, operand.constant};
    inputs_.push_back(operand.present ? &infos_[index] : nullptr);
  }

  Device deviceOf(size_t output) const {
    return frame_.executable.plan->buffers[planned_.outputs[output].buffer].device;
  }

  // The place for a result: the planned one if its size was known, else a new one.
  TensorView outputTensor(size_t index, const OperandRule& rule) {
    const Operand& planned = planned_.outputs[index];
    const Shape& shape = *results_[index].shape;
    if (!frame_.isDynamic(planned)) {
      require(shape == planned.layout.shape, "a result has the shape ", shape, ", expected ",
              planned.layout.shape);
      return frame_.viewOf(planned);
    }
    std::vector<Layout> read;
    for (const TensorView& view : views_) read.push_back(view.layout);
    const Layout layout = naturalLayout(rule, planned.layout.type, shape, read);
    TensorView view = inCallersArray(planned.buffer, layout);
    if (view.data == nullptr) view = newTensor(frame_, deviceOf(index), layout);
    frame_.assign(planned, view);
    return view;
  }

  // A large result that is an output, as it is or with axes added, then needs no second copy. The
  // view has no address for any other.
  TensorView inCallersArray(BufferId buffer, const Layout& layout) const {
    constexpr size_t kFewestBytes = 1 << 16;
    if (!frame_.placeOutput || layout.packedBytes() < kFewestBytes || !layout.isDense()) return {};
    const Plan& plan = *frame_.executable.plan;
    Shape shape = layout.shape;
    const auto unsqueezing = std::ranges::find_if(plan.steps, [&](const Step& step) {
      return step.op.is<ops::Unsqueeze>() && step.inputs[0].buffer == buffer && step.constant(1);
    });
    if (unsqueezing != plan.steps.end()) {
      const TensorInfo data{computedAs(layout.type), shape, {}};
      const TensorInfo axes = TensorInfo::of(unsqueezing->constant(1));
      shape = *unsqueezing->op.infer(std::vector{&data, &axes}, 1)[0].shape;
      buffer = unsqueezing->outputs[0].buffer;
    }
    const auto output = std::ranges::find(plan.outputs, buffer, &Operand::buffer);
    if (output == plan.outputs.end() || output->layout.type != layout.type) return {};
    TensorView view =
        frame_.placeOutput(output - plan.outputs.begin(), Layout::dense(layout.type, shape));
    view.layout = layout;
    return view;
  }

  // Makes a finished view, on the right device, the step's result.
  void deliver(size_t index, const TensorView& result) {
    if (frame_.isDynamic(planned_.outputs[index]))
      return frame_.assign(planned_.outputs[index], result);
    const TensorView planned = outputTensor(index, kAnyOperand);
    copyTensors(frame_, {&result, 1}, {&planned, 1});
  }

  void makeViews() {
    std::vector<Shape> shapes;
    for (const TensorInfo& result : results_) shapes.push_back(*result.shape);
    const Inference io(inputs_, {});
    TensorView& source = views_[0];
    auto views = viewsOf(step_.op, source.layout, io, shapes);
    if (!views) {
      source = converted(frame_, source, Layout::dense(source.layout.type, source.layout.shape));
      views = viewsOf(step_.op, source.layout, io, shapes);
    }
    for (size_t i = 0; i < views->size(); ++i) {
      deliver(i, subviewOf(source, std::move((*views)[i].layout), (*views)[i].offset));
    }
  }

  void concatenate() {
    const TensorView whole = outputTensor(0, kAnyOperand);
    const int axis = normalizeAxis(step_.op.get<ops::Concat>().axis, whole.layout.rank());
    std::vector<TensorView> parts;
    int64_t start = 0;
    for (const TensorView& input : views_) {
      parts.push_back(subviewOf(whole,
                                {whole.layout.type, input.layout.shape, whole.layout.strides},
                                start * whole.layout.strides[axis]));
      start += input.layout.shape[axis];
    }
    copyTensors(frame_, views_, parts);
  }

  // The data may be large, and must not go to the host just because no update is there.
  bool scattersNothing() const {
    const bool scatters = step_.op.is<ops::ScatterElements>() || step_.op.is<ops::ScatterND>();
    return scatters && views_[2].layout.count() == 0;
  }

  bool touchesEmptyTensor() const {
    for (size_t i = 0; i < views_.size(); ++i) {
      if (step_.inputs[i].buffer != kNoBuffer && views_[i].layout.count() == 0) return true;
    }
    return std::any_of(results_.begin(), results_.end(), isEmpty);
  }

  static bool isEmpty(const TensorInfo& info) { return elementCount(*info.shape) == 0; }

  // No kernel has to know what an op makes of an empty tensor.
  void evaluateOnHost() {
    std::vector<HostTensor> outputs;
    for (const TensorInfo& result : results_) outputs.emplace_back(result.type, *result.shape);
    if (!std::all_of(results_.begin(), results_.end(), isEmpty)) {
      std::vector<HostTensor> inputs;
      for (size_t i = 0; i < views_.size(); ++i) {
        const Operand& operand = step_.inputs[i];
        inputs.push_back(operand.present && !operand.constant ? readOnHost(frame_, views_[i])
                                                              : operand.constant);
      }
      frame_.executable.devices->evaluate(step_.op, inputs, outputs);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      deliver(i, movedTo(frame_, hostTensorOf(frame_, outputs[i]), deviceOf(i)));
    }
  }

  void compute() {
    const Target& target = *frame_.executable.devices->parts[step_.device].target;
    const Support support = supportOf(target, step_.op, inputs_, step_.precision);
    require(support.refusal.empty(), support.refusal);
    for (size_t i = 0; i < views_.size(); ++i) {
      if (step_.inputs[i].buffer != kNoBuffer) conform(views_[i], ruleAt(support.inputs, i));
    }
    if (hasIndependentRows()) return computeInBucket(ruleAt(support.outputs, 0));
    std::vector<TensorView> outputs;
    for (size_t i = 0; i < results_.size(); ++i) {
      outputs.push_back(outputTensor(i, ruleAt(support.outputs, i)));
    }
    runOnTensors(frame_, step_, name_, views_, outputs);
  }

  void conform(TensorView& view, const OperandRule& rule) const {
    const Layout& found = view.layout;
    if (meets(rule, found, alignedOffset(view), step_.precision)) return;
    const DType stored = storedTypeFor(rule.storage, found.type, step_.precision);
    view = converted(frame_, view, naturalLayout(rule, stored, found.shape, {&found, 1}));
  }

  // Whether the first axis is a count that depends on data, in a step that treats its rows apart.
  bool hasIndependentRows() const {
    if (step_.device != Device::Cuda || ops::epilogueOf(step_.op) == nullptr) return false;
    const Shape& planned = planned_.outputs[0].layout.shape;
    if (planned.empty() || planned[0] != kUnknown) return false;
    return !step_.op.is<ops::MatMul>() ||
           (views_[ops::kData].layout.rank() >= 2 && views_[ops::kWeights].layout.rank() <= 2);
  }

  // The spare rows hold whatever their memory did, and nothing reads what comes of them.
  void computeInBucket(const OperandRule& rule) {
    Shape shape = *results_[0].shape;
    const int64_t rows = shape[0];
    shape[0] = bucketOf(rows);
    for (size_t i = 0; i < views_.size(); ++i) {
      const Layout& layout = views_[i].layout;
      const bool hasRows = i == ops::kData || (i > ops::kBias && layout.rank() == rankOf(shape) &&
                                               layout.shape[0] > 1);
      if (hasRows) views_[i] = withSpareRows(views_[i], shape[0]);
    }
    const Operand& planned = planned_.outputs[0];
    const TensorView output =
        newTensor(frame_, step_.device, packedFor(rule.arrangement, planned.layout.type, shape));
    runOnTensors(frame_, step_, name_, views_, {&output, 1});
    frame_.assign(planned, subviewOf(output, withRows(output.layout, rows), 0));
  }

  TensorView withSpareRows(const TensorView& view, int64_t rows) const {
    const Layout& found = view.layout;
    const Layout wider =
        packedFor(step_.op.is<ops::MatMul>() ? Arrangement::Dense : Arrangement::ChannelsLast,
                  found.type, withRows(found, rows).shape);
    const Layout used = withRows(wider, found.shape[0]);
    if (used.samePlaces(found) && wider.packedBytes() <= view.capacity)
      return subviewOf(view, wider, 0);
    TensorView copy = newTensor(frame_, view.device, wider);
    const TensorView filled = subviewOf(copy, used, 0);
    copyTensors(frame_, {&view, 1}, {&filled, 1});
    return copy;
  }

  Frame& frame_;
  const Step& planned_;
  Step step_{planned_.op, planned_.label, planned_.device,
             planned_.precision};  // with parameters read
  std::string name_;
  std::vector<TensorView> views_;
  std::vector<TensorInfo> infos_;
  std::vector<const TensorInfo*> inputs_;
  std::vector<TensorInfo> results_;
};

}  // namespace

void runDynamicStep(Frame& frame, size_t index) { DynamicStep(frame, index).run(); }

}  // namespace saker
