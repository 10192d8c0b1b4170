#include "request.hpp"

#include <chrono>

namespace saker::triton {
namespace {

Buffer bufferAt(const void* data, size_t bytes, MemoryType memory, int64_t device) {
  const Place place =
      memory == MemoryType::Gpu ? Place{Device::Cuda, static_cast<int>(device)} : Place{};
  return {static_cast<std::byte*>(const_cast<void*>(data)), bytes, place};
}

}  // namespace

uint64_t Times::now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Request::Release::operator()(TRITONBACKEND_Request* request) const {
  warnOf(TRITONBACKEND_RequestRelease(request, kReleaseAll));
}

void Request::DeleteResponse::operator()(TRITONBACKEND_Response* response) const {
  warnOf(TRITONBACKEND_ResponseDelete(response));
}

std::string Request::id() const {
  const char* id = nullptr;
  check(TRITONBACKEND_RequestId(request_.get(), &id));
  return id != nullptr ? id : "";
}

Input Request::input(const std::string& name) const {
  TRITONBACKEND_Input* handle = nullptr;
  check(TRITONBACKEND_RequestInput(request_.get(), name.c_str(), &handle));
  const int64_t* sizes = nullptr;
  uint32_t rank = 0;
  uint32_t count = 0;
  check(TRITONBACKEND_InputProperties(handle, nullptr, nullptr, &sizes, &rank, nullptr, &count));
  Input input{.shape = Shape(sizes, sizes + rank)};
  for (uint32_t i = 0; i < count; ++i) {
    const void* data = nullptr;
    uint64_t bytes = 0;
    MemoryType memory = MemoryType::Cpu;
    int64_t device = 0;
    check(TRITONBACKEND_InputBuffer(handle, i, &data, &bytes, &memory, &device));
    input.pieces.push_back(bufferAt(data, bytes, memory, device));
    input.bytes += bytes;
  }
  return input;
}

bool Request::wants(const std::string& output) const {
  uint32_t count = 0;
  check(TRITONBACKEND_RequestOutputCount(request_.get(), &count));
  for (uint32_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    check(TRITONBACKEND_RequestOutputName(request_.get(), i, &name));
    if (name == output) return true;
  }
  return false;
}

Status Request::openResponse() {
  if (response_) return nullptr;
  TRITONBACKEND_Response* response = nullptr;
  Status status = TRITONBACKEND_ResponseNew(&response, request_.get());
  response_.reset(response);
  return status;
}

Buffer Request::addOutput(const std::string& name, DataType type, const Shape& shape, size_t bytes,
                          Place preferred) {
  check(openResponse());
  TRITONBACKEND_Output* output = nullptr;
  check(TRITONBACKEND_ResponseOutput(response_.get(), &output, name.c_str(), type, shape.data(),
                                     shape.size()));
  void* data = nullptr;
  MemoryType memory = preferred.device == Device::Cuda ? MemoryType::Gpu : MemoryType::Cpu;
  int64_t device = preferred.index;
  check(TRITONBACKEND_OutputBuffer(output, &data, bytes, &memory, &device));
  if (data == nullptr && bytes > 0) {
    throw std::runtime_error(text("no memory for the ", bytes, " bytes of output '", name, "'"));
  }
  return bufferAt(data, bytes, memory, device);
}

void Request::fail(const std::exception& error) {
  if (!error_) error_ = errorFor(error);
}

// A client that has its reply finds it in the statistics.
void Request::finish(TRITONBACKEND_ModelInstance* instance, const Times& times) {
  warnOf(TRITONBACKEND_ModelInstanceReportStatistics(instance, request_.get(), !error_, times.start,
                                                     times.computeStart, times.computeEnd,
                                                     times.end));
  warnOf(openResponse());
  if (response_)
    warnOf(TRITONBACKEND_ResponseSend(response_.release(), kFinalResponse, error_.get()));
  request_.reset();
}

}  // namespace saker::triton
