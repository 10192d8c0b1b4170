// The inputs that a Net holds between setInput and forward.
#pragma once

#include "net/staged_input.hpp"
#include "runtime/context_impl.hpp"

namespace saker {

// In the graph's order.
class NetInputs {
 public:
  std::span<const Array> arrays() const { return arrays_; }
  // Absent for an input that is not set.
  std::optional<Shape> shapeOf(size_t index) const;
  void resize(size_t count);

  // Host memory of its own for an input, which the caller fills. It stays at its address while it
  // is large enough and no asynchronous run reads it. New memory has room for the shape `largest`.
  void* stage(size_t index, DType type, const Shape& shape, const Shape* largest);
  // The same for the pixels of the images on the host, which each run makes the input from.
  void* stageImages(size_t index, DType type, const Shape& shape, Images images,
                    const Shape* largest);
  // Each run reads the caller's array.
  void share(size_t index, const Array& array) { arrays_[index] = array; }

  // Moves the inputs that are staged, and puts later ones, into memory that the context's device
  // copies at full speed. Settings often follow the first input, so there may be no context yet.
  void attach(ContextImpl& context, const std::function<const Shape*(size_t input)>& largest);
  void detach() { context_ = nullptr; }

  // What the inputs hold now, for as long as `loans` are kept. It needs a context.
  std::vector<Array> snapshot(std::vector<std::shared_ptr<void>>& loans) const;

 private:
  ContextImpl* context_ = nullptr;
  std::vector<Array> arrays_;
  std::vector<StagedInput> staged_;
};

}  // namespace saker
