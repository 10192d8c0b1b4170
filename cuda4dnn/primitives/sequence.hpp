// Builds one kernel out of several, with intermediate tensors in its workspace.
#pragma once

#include "primitives/elementwise.hpp"

namespace saker::cuda {

// A view of one of a step's operands, of a constant or of a part of the workspace.
struct Place : Placement {
  enum class Base : uint8_t { Input, Output, Workspace, Constant };
  Base base = Base::Workspace;
  size_t index = 0;  // of the input or output
  int64_t byteOffset = 0;
  HostTensor constant;  // uploaded as `stored` once a sequence uses it
  Layout stored;

  static Place input(const Step& step, size_t index);
  static Place output(const Step& step, size_t index);
  // For an operand that is left out. Its address is null.
  static Place absent() { return {{}, Base::Constant}; }
  static Place of(const HostTensor& constant, const Layout& stored);

  // Another view of the same memory, which starts `offset` elements further on.
  Place as(Layout view, int64_t offset = 0) const;
  Place slice(const Ints& starts, const Shape& sizes) const;
};

class Sequence {
 public:
  explicit Sequence(const Preparation& preparation)
      : context_(preparation.context), weights_(preparation.weights), gpu_(preparation.gpu) {}

  Context& context() const { return context_; }
  const kernels::Gpu& gpu() const { return gpu_; }

  // `layout` is packed.
  Place temporary(const Layout& layout);
  Place zeros(const Layout& layout);
  // A temporary that holds `source`, moved by `shifts` along each axis, cut off or filled with
  // zeros.
  Place shiftedCopy(const Place& source, const Ints& shifts, const Layout& layout);
  Place copy(const Place& source, const Layout& layout);

  void add(Kernel kernel, const std::vector<Place>& inputs, const std::vector<Place>& outputs);
  void addElementwise(const ScalarProgram& program, const std::vector<Place>& inputs,
                      const Place& output);
  void addCopy(const Place& source, const Place& destination);

  Kernel finish();

 private:
  struct Address {
    Place::Base base;
    size_t index;
    int64_t byteOffset;
    Memory constant;

    void* in(const Launch& launch) const;
  };
  struct Stage {
    Kernel kernel;
    std::vector<Address> inputs;
    std::vector<Address> outputs;
    size_t workspaceOffset;

    void run(const Launch& launch, cudaStream_t stream) const;
  };

  size_t reserve(size_t bytes);
  void noteWeights(std::span<const std::byte> weights);
  std::vector<Address> addressesOf(const std::vector<Place>& places);

  Context& context_;
  WeightStore& weights_;
  const kernels::Gpu& gpu_;
  std::vector<Stage> stages_;
  size_t workspaceBytes_ = 0;
  std::span<const std::byte> largestWeights_;
};

// The candidates "`name` 0" to "`name` count - 1". Each lets `assemble` fill a sequence, given its
// number, and does not apply if that returns false.
void offerSequences(Candidates& candidates, const Preparation& preparation, const std::string& name,
                    size_t count, const std::function<bool(Sequence&, size_t)>& assemble);

}  // namespace saker::cuda
