// Moves a batch's bytes between Triton's buffers and the engine's.
#pragma once

#include <saker/inference.hpp>

#include "request.hpp"

namespace saker::triton {

Place placeOf(const Engine& engine);
Buffer bufferOf(const Tensor& tensor);
Tensor tensorOver(const Buffer& buffer, ElementType type, const Shape& shape);

// A tensor of a batch, and the requests' pieces of it, end to end. A null piece is skipped.
struct Split {
  Buffer whole;
  std::vector<Buffer> pieces;
};

// A piece on a GPU stays off the host if the whole does. Pieces on the host reach a GPU through
// pinned memory, where neighbours become one transfer. Each call waits, once.
class Copier {
 public:
  // The pinned memory comes from `context`.
  explicit Copier(ExecutionContext& context) : context_(context) {}

  // Makes room for wholes of so many bytes together.
  void reserve(size_t bytes);
  void gather(const std::vector<Split>& splits);
  void scatter(const std::vector<Split>& splits);

 private:
  struct Routes;
  Routes routesFor(const std::vector<Split>& splits);

  ExecutionContext& context_;
  Tensor pinned_;
};

}  // namespace saker::triton
