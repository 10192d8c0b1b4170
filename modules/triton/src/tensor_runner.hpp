// An instance of a model whose requests and replies are tensors.
#pragma once

#include "batching.hpp"
#include "copier.hpp"
#include "signature.hpp"

namespace saker::triton {

class TensorRunner : public Runner {
 public:
  // Makes every batch size ready, unless an input's other sizes are open and have no range.
  TensorRunner(const Engine& engine, Signature signature, size_t maxInputBytes);

  Job admit(Request& request) const override;
  bool admitsSlowly() const override { return false; }
  bool fitTogether(const Job& first, const Job& second) const override;
  void run(std::span<Job> jobs, Times& times) override;

 private:
  // For each output, the place in a lone request's reply, if that was made before the run.
  using Replies = std::vector<std::optional<Buffer>>;

  bool isBatched() const { return signature_.maxBatch > 0; }
  // On the engine's device.
  Buffer stagingFor(size_t input, size_t bytes);
  std::vector<Tensor> gather(std::span<const Job> jobs, int64_t rows);
  Shape statedShape(size_t output, int64_t rows) const;
  Shape shapeOf(const Tensor& result, size_t output, int64_t rows) const;
  Replies openReplies(const Job& job) const;
  std::vector<Tensor> compute(const std::vector<Tensor>& inputs, int64_t rows,
                              const Replies& replies);
  void scatter(std::span<const Job> jobs, int64_t rows, const std::vector<Tensor>& results,
               const Replies& replies);

  // At the largest batch. Absent if a size is open.
  std::optional<std::vector<Port>> usualInputs() const;
  std::vector<Port> withRows(std::vector<Port> inputs, int64_t rows) const;
  void preparePlans(const std::vector<Port>& inputs) const;
  void warmUp(const std::vector<Port>& inputs);

  Signature signature_;
  size_t maxInputBytes_;
  Place place_;
  ExecutionContext context_;
  Copier copier_{context_};
  RunOptions runOptions_;
  std::vector<Tensor> staging_;
  std::vector<Tensor> outputs_;    // never a client's memory
  bool sizesAreFixed_ = false;     // but for the batch axis
  std::vector<bool> wasAsStated_;  // whether an output had config.pbtxt's shape in the last run
};

}  // namespace saker::triton
