// The structs have the layout of DLPack 1.x.
#include "exchange.hpp"

#include "interpreter.hpp"

namespace saker::python {
namespace {

struct DlpackVersion {
  uint32_t major = 1;
  uint32_t minor = 2;
};

struct ManagedTensor {
  DlpackVersion version;
  void* owner = nullptr;
  void (*release)(ManagedTensor* self) = nullptr;
  uint64_t flags = 0;
  nb::dlpack::dltensor tensor;
};

// Each function returns 0, or sets Python's error.
struct ExchangeTable {
  DlpackVersion version;
  const ExchangeTable* earlier;
  void* allocate;
  int (*fromPython)(PyObject* object, ManagedTensor** tensor);
  int (*toPython)(ManagedTensor* tensor, PyObject** object);  // which then owns it
  void* viewOfPython;
  int (*currentStream)(int32_t deviceType, int32_t deviceIndex, CUstream_st** stream);
};

struct ReleaseManaged {
  void operator()(ManagedTensor* tensor) const {
    if (tensor->release != nullptr) tensor->release(tensor);
  }
};

struct ManagedResult : ManagedTensor {
  Tensor held;
  std::vector<int64_t> strides;
};

void checkExchange(int status) {
  if (status != 0) throw nb::python_error();
}

const ExchangeTable& tableIn(nb::handle capsule) {
  const auto* table =
      static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (table == nullptr) throw nb::python_error();
  while (table != nullptr && table->version.major != DlpackVersion().major) table = table->earlier;
  if (table == nullptr) fail("the tensor's library has no DLPack 1");
  return *table;
}

Tensor tensorIn(const nb::dlpack::dltensor& given) {
  return tensorOver(AnyArray(static_cast<const std::byte*>(given.data) + given.byte_offset,
                             given.ndim, reinterpret_cast<const size_t*>(given.shape), {},
                             given.strides, given.dtype, given.device.device_type,
                             given.device.device_id));
}

nb::object handOver(const ExchangeTable& table, const Tensor& tensor) {
  auto result = std::make_unique<ManagedResult>(ManagedResult{{}, tensor, tensor.strides()});
  result->release = [](ManagedTensor* self) { delete static_cast<ManagedResult*>(self); };
  result->tensor = {.data = tensor.data(),
                    .device = dlpackDeviceOf(tensor),
                    .ndim = static_cast<int32_t>(tensor.shape().size()),
                    .dtype = dlpackTypeOf(tensor),
                    .shape = const_cast<int64_t*>(tensor.shape().data()),  // which `held` shares
                    .strides = result->strides.data()};
  PyObject* object = nullptr;
  checkExchange(table.toPython(result.release(), &object));
  return nb::steal(object);
}

}  // namespace

nb::list runExchanged(const Engine& engine, nb::handle table, nb::handle input,
                      const std::vector<std::string>& names) {
  const ExchangeTable& library = tableIn(table);
  ManagedTensor* exported = nullptr;
  checkExchange(library.fromPython(input.ptr(), &exported));
  const std::unique_ptr<ManagedTensor, ReleaseManaged> held(exported);
  const std::vector<Tensor> inputs{tensorIn(held->tensor)};
  RunOptions options{.outputs = names};
  if (inputs[0].device() == Device::Cuda) {
    const auto [type, index] = held->tensor.device;
    checkExchange(library.currentStream(type, index, &options.stream));
  }
  nb::list results;
  for (const Tensor& output : withoutGil([&] { return engine.run(inputs, options); })) {
    results.append(handOver(library, output));
  }
  return results;
}

}  // namespace saker::python
