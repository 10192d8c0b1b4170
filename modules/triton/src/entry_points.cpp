// The functions that Triton looks for in a backend. No exception leaves them.
#include "served_model.hpp"

namespace saker::triton {
namespace {

// One computes while the other gathers its next batch and replies to its last.
constexpr uint64_t kInstancesPerGpu = 2;

template <class Work>
Status statusOf(const Work& work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return errorFor(error).release();
  }
}

ServedModel* stateOf(TRITONBACKEND_Model* model) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelState(model, &state));
  return static_cast<ServedModel*>(state);
}

Runner* stateOf(TRITONBACKEND_ModelInstance* instance) {
  void* state = nullptr;
  check(TRITONBACKEND_ModelInstanceState(instance, &state));
  return static_cast<Runner*>(state);
}

}  // namespace

extern "C" {

SAKER_API Status TRITONBACKEND_Initialize(TRITONBACKEND_Backend* /*backend*/) {
  return statusOf([] {
    uint32_t major = 0;
    uint32_t minor = 0;
    check(TRITONBACKEND_ApiVersion(&major, &minor));
    if (major == kApiMajor && minor >= kApiMinor) return;
    throw Error(ErrorCode::Unsupported,
                text("Saker's backend needs Triton's backend API ", kApiMajor, ".", kApiMinor,
                     " or a later ", kApiMajor, ".x, found ", major, ".", minor));
  });
}

// For a model that names no instances. Triton takes the CPU where there is no GPU.
SAKER_API Status TRITONBACKEND_GetBackendAttribute(TRITONBACKEND_Backend* /*backend*/,
                                                   TRITONBACKEND_BackendAttribute* attributes) {
  return TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(
      attributes, SAKER_HAS_CUDA ? InstanceKind::Gpu : InstanceKind::Cpu,
      SAKER_HAS_CUDA ? kInstancesPerGpu : 1, nullptr, 0);
}

SAKER_API Status TRITONBACKEND_ModelInitialize(TRITONBACKEND_Model* model) {
  return statusOf([&] {
    auto served = std::make_unique<ServedModel>(model);
    check(TRITONBACKEND_ModelSetState(model, served.get()));
    static_cast<void>(served.release());
  });
}

SAKER_API Status TRITONBACKEND_ModelFinalize(TRITONBACKEND_Model* model) {
  return statusOf([&] { const std::unique_ptr<ServedModel> served(stateOf(model)); });
}

SAKER_API Status TRITONBACKEND_ModelInstanceInitialize(TRITONBACKEND_ModelInstance* instance) {
  return statusOf([&] {
    TRITONBACKEND_Model* model = nullptr;
    InstanceKind kind{};
    int32_t gpu = 0;
    check(TRITONBACKEND_ModelInstanceModel(instance, &model));
    check(TRITONBACKEND_ModelInstanceKind(instance, &kind));
    check(TRITONBACKEND_ModelInstanceDeviceId(instance, &gpu));
    std::unique_ptr<Runner> runner = stateOf(model)->newRunner(kind, gpu);
    check(TRITONBACKEND_ModelInstanceSetState(instance, runner.get()));
    static_cast<void>(runner.release());
  });
}

SAKER_API Status TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance* instance) {
  return statusOf([&] { const std::unique_ptr<Runner> runner(stateOf(instance)); });
}

SAKER_API Status TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance* instance,
                                                    TRITONBACKEND_Request** requests,
                                                    uint32_t count) {
  return statusOf([&] { serve(*stateOf(instance), instance, {requests, count}); });
}

}  // extern "C"

}  // namespace saker::triton
