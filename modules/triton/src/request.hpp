// A request from its arrival to its reply.
#pragma once

#include <saker/types.hpp>

#include "errors.hpp"

namespace saker::triton {

struct Place {
  Device device = Device::Cpu;
  int index = 0;  // of a GPU
  auto operator<=>(const Place&) const = default;
};

// Memory of somebody else's.
struct Buffer {
  std::byte* data = nullptr;
  size_t bytes = 0;
  Place place;

  Buffer slice(size_t offset, size_t count) const { return {data + offset, count, place}; }
};

struct Input {
  Shape shape;
  size_t bytes = 0;
  std::vector<Buffer> pieces;  // end to end
};

// Of one execution, in nanoseconds of the steady clock. The inputs are gathered before the
// computing starts, and the outputs are handed out after it ends.
struct Times {
  static uint64_t now();
  uint64_t start = 0;
  uint64_t computeStart = 0;
  uint64_t computeEnd = 0;
  uint64_t end = 0;
};

class Request {
 public:
  explicit Request(TRITONBACKEND_Request* request) : request_(request) {}

  std::string id() const;
  Input input(const std::string& name) const;
  bool wants(const std::string& output) const;

  // The client's choice of a place overrules `preferred`.
  Buffer addOutput(const std::string& name, DataType type, const Shape& shape, size_t bytes,
                   Place preferred);
  // The reply will be the first such error, whatever outputs there are.
  void fail(const std::exception& error);
  bool hasFailed() const { return error_ != nullptr; }

  // Records the statistics, replies, and gives the request back to Triton.
  void finish(TRITONBACKEND_ModelInstance* instance, const Times& times);
  bool isFinished() const { return request_ == nullptr; }

 private:
  struct Release {
    void operator()(TRITONBACKEND_Request* request) const;
  };
  struct DeleteResponse {
    void operator()(TRITONBACKEND_Response* response) const;
  };
  Status openResponse();

  std::unique_ptr<TRITONBACKEND_Request, Release> request_;
  std::unique_ptr<TRITONBACKEND_Response, DeleteResponse> response_;
  OwnedError error_;
};

}  // namespace saker::triton
