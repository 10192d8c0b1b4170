// Engine and ExecutionContext, for saker/engine.py. Enums are their names, and records are tuples.
#include <nanobind/stl/map.h>

#include <saker/inference.hpp>

#include "bindings.hpp"
#include "exchange.hpp"

namespace saker::python {
namespace {

using Sizes = std::vector<int64_t>;
using Inputs = std::vector<std::optional<AnyArray>>;
using Destinations = std::vector<std::optional<nb::ndarray<>>>;
using Results = std::vector<nb::ndarray<nb::array_api>>;
using PortTuple = std::tuple<std::string, std::string, Sizes>;

template <auto kLast>
auto named(const std::string& what, const std::string& name) {
  using Enum = decltype(kLast);
  Names names;
  for (int i = 0; i <= static_cast<int>(kLast); ++i) names.push_back(toString(Enum(i)));
  return choice<Enum>(what, name, names);
}

std::optional<Device> deviceNamed(const std::optional<std::string>& name) {
  return name ? std::optional(named<Device::Cuda>("device", *name)) : std::nullopt;
}

void makeOptions(Options* self, const std::optional<std::string>& device, int deviceIndex,
                 const std::optional<std::string>& precision,
                 const std::map<std::string, std::array<Sizes, 3>>& shapeRanges,
                 const std::map<std::string, std::string>& layerPrecisions, bool fusion,
                 bool winograd, bool allowFallback, const Names& layersOnCpu, int minSegmentSize,
                 const std::optional<Path>& cacheDir, size_t planCacheBytes, size_t planCacheSize,
                 size_t workspaceLimit) {
  Options options{.device = deviceNamed(device),
                  .deviceIndex = deviceIndex,
                  .fusion = fusion,
                  .winograd = winograd,
                  .allowFallback = allowFallback,
                  .layersOnCpu = {layersOnCpu.begin(), layersOnCpu.end()},
                  .minSegmentSize = minSegmentSize,
                  .cacheDir = cacheDir.value_or(""),
                  .planCacheBytes = planCacheBytes,
                  .planCacheSize = planCacheSize,
                  .workspaceLimit = workspaceLimit,
                  .tuningProgress = showTuning};
  if (precision) options.precision = named<Precision::Bf16>("precision", *precision);
  for (const auto& [input, range] : shapeRanges) {
    options.shapeRanges[input] = {range[0], range[1], range[2]};
  }
  for (const auto& [layer, name] : layerPrecisions) {
    options.layerPrecisions[layer] =
        choice<LayerPrecision>("a layer's precision", name, {"automatic", "int8", "float"});
  }
  new (self) Options(std::move(options));
}

template <class Array>
std::vector<Tensor> tensorsOver(const std::vector<std::optional<Array>>& arrays) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const auto& array : arrays) {
    tensors.push_back(array ? tensorOver(AnyArray(*array)) : Tensor());
  }
  return tensors;
}

Results resultsOf(const std::vector<Tensor>& tensors, bool forNumpy) {
  Results results;
  results.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    const bool widens = forNumpy && tensor.type() == ElementType::BFloat16;  // which NumPy lacks
    results.push_back(toDlpack(widens ? tensor.converted(ElementType::Float32) : tensor));
  }
  return results;
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): Python's libraries name streams by their addresses
CUstream_st* streamAt(uintptr_t address) { return reinterpret_cast<CUstream_st*>(address); }

Results runEngine(const Engine& engine, const Inputs& inputs, const Names& names, uintptr_t stream,
                  bool forNumpy) {
  const std::vector<Tensor> tensors = tensorsOver(inputs);
  const RunOptions options{.outputs = names, .stream = streamAt(stream)};
  return resultsOf(withoutGil([&] { return engine.run(tensors, options); }), forNumpy);
}

std::string describe(const Tensor& tensor) {
  return toString(tensor.type()) + " " + nb::repr(nb::cast(tensor.shape())).c_str() + " on " +
         toString(tensor.device());
}

Results runContext(ExecutionContext& context, const Inputs& inputs, const Names& names,
                   uintptr_t stream, bool forNumpy, const Destinations& out, bool waits) {
  const std::vector<Tensor> tensors = tensorsOver(inputs);
  const std::vector<Tensor> given = tensorsOver(out);
  RunOptions options{.outputs = names, .stream = streamAt(stream)};
  for (size_t i = 0; i < out.size(); ++i) {
    if (!out[i]) continue;
    if (!given[i].empty() && given[i].data() != out[i]->data()) {
      fail("out[" + std::to_string(i) + "] must be aligned and have no negative stride");
    }
    options.outputDevice = given[i].device();
  }
  std::vector<Tensor> outputs = given;
  withoutGil([&] {
    waits ? context.run(tensors, outputs, options)
          : context.enqueue(tensors, outputs, options.stream, names);
  });
  if (!out.empty() && out.size() != outputs.size()) {
    fail("expected " + std::to_string(outputs.size()) + " entries in out, found " +
         std::to_string(out.size()));
  }
  for (size_t i = 0; i < out.size(); ++i) {
    if (!out[i] || outputs[i].data() == given[i].data()) continue;
    fail("out[" + std::to_string(i) + "] must be " + describe(outputs[i]) +
         " and no other input or output, found " + describe(given[i]));
  }
  return resultsOf(outputs, forNumpy);
}

std::vector<PortTuple> tuplesOf(const std::vector<Port>& ports) {
  std::vector<PortTuple> tuples;
  tuples.reserve(ports.size());
  for (const auto& [name, type, shape] : ports) tuples.emplace_back(name, toString(type), shape);
  return tuples;
}

ElementType typeNamed(const std::string& name) {
  return named<ElementType::BFloat16>("dtype", name);
}

std::vector<Port> portsOf(const std::vector<PortTuple>& tuples) {
  std::vector<Port> ports;
  ports.reserve(tuples.size());
  for (const auto& [name, type, shape] : tuples) ports.push_back({name, typeNamed(type), shape});
  return ports;
}

nb::tuple tupleOf(const PlanInfo& plan) {
  nb::list steps;
  for (const PlanStep& step : plan.steps) {
    steps.append(nb::make_tuple(step.op, toString(step.device), toString(step.precision),
                                step.layers, step.fallbackReason, step.wideReason));
  }
  return nb::make_tuple(toString(plan.device), toString(plan.precision), plan.hostArenaBytes,
                        plan.gpuArenaBytes, plan.graphviz, steps);
}

// In one call, as the context reads the inputs again.
nb::list profile(const Engine& engine, const Inputs& inputs, const Names& names, uintptr_t stream) {
  const std::vector<Tensor> tensors = tensorsOver(inputs);
  const std::vector<ProfileRow> rows = withoutGil([&] {
    ExecutionContext context(engine);
    std::vector<Tensor> outputs;
    context.run(tensors, outputs, {.outputs = names, .stream = streamAt(stream)});
    return context.profile();
  });
  nb::list tuples;
  for (const ProfileRow& row : rows) {
    tuples.append(nb::make_tuple(row.op, row.kernel, toString(row.device), row.layers, row.startMs,
                                 row.milliseconds, row.floorMs, row.operations, row.bytes,
                                 row.isTransfer, row.overlapped, row.wideReason));
  }
  return tuples;
}

void showCalibration(CalibrationStage stage, int64_t done, int64_t total) {
  if (total == 0) return;
  showProgress(stage == CalibrationStage::Layers ? "Measuring layers" : "Calibrating",
               static_cast<double>(done) / static_cast<double>(total));
}

// `next` gives a sample's arrays, or None after the last.
nb::tuple calibrate(const Engine& engine, const nb::callable& next, const std::string& method,
                    double percentile, bool perChannel, bool measureLayers,
                    std::optional<double> errorBudget, const std::string& precision) {
  const CalibrationOptions options{
      .method =
          choice<CalibrationMethod>("method", method, {"minmax", "percentile", "entropy", "mse"}),
      .percentile = percentile,
      .perChannel = perChannel,
      .measureLayers = measureLayers,
      .errorBudget = errorBudget,
      .progress = showCalibration,
      .precision = named<Precision::Bf16>("precision", precision)};
  const auto nextSample = [&] {
    std::optional<Engine::Sample> sample;
    callPython([&] {
      const nb::object arrays = next();
      if (arrays.is_none()) return;
      sample.emplace();
      for (const AnyArray& array : nb::cast<std::vector<AnyArray>>(arrays)) {
        sample->inputs.push_back(tensorOver(array).to(Device::Cpu));
      }
    });
    return sample;
  };
  CalibrationReport report;
  Engine result = withoutGil([&] { return engine.calibrated(nextSample, options, &report); });
  nb::list layers;
  for (const LayerError& layer : report.layers) {
    layers.append(nb::make_tuple(layer.layer, layer.error, layer.share, layer.int8));
  }
  return nb::make_tuple(result, report.samples, report.samplesSetAside, report.errorWithoutBudget,
                        report.error, layers);
}

void bindOptions(nb::module_& module) {
  const Options usual;
  nb::class_<Options>(module, "Options")
      .def("__init__", makeOptions, nb::kw_only(), "device"_a = nb::none(),
           "device_index"_a = usual.deviceIndex, "precision"_a = nb::none(),
           "shape_ranges"_a = nb::dict(), "layer_precisions"_a = nb::dict(),
           "fusion"_a = usual.fusion, "winograd"_a = usual.winograd,
           "allow_fallback"_a = usual.allowFallback, "layers_on_cpu"_a = nb::tuple(),
           "min_segment_size"_a = usual.minSegmentSize, "cache_dir"_a = nb::none(),
           "plan_cache_bytes"_a = usual.planCacheBytes, "plan_cache_size"_a = usual.planCacheSize,
           "workspace_limit"_a = usual.workspaceLimit);
}

void bindDescriptions(nb::class_<Engine>& engine) {
  engine.def("inputs", [](const Engine& self) { return tuplesOf(self.inputs()); })
      .def("outputs", [](const Engine& self) { return tuplesOf(self.outputs()); })
      .def("input_index", &Engine::inputIndex, "name"_a)
      .def("metadata", &Engine::metadata)
      .def("device", [](const Engine& self) { return toString(self.device()); })
      .def("device_index", [](const Engine& self) { return self.options().deviceIndex; })
      .def("precision", [](const Engine& self) { return toString(self.precision()); })
      .def(
          "device_info",
          [](const Engine& self) {
            const DeviceInfo info = self.deviceInfo();
            return std::tuple(info.name, info.bytesPerSecond, info.operationsPerSecond,
                              info.gpuBytesInUse);
          },
          WithoutGil())
      .def(
          "cache_stats",
          [](const Engine& self) {
            const PlanCacheStats stats = self.cacheStats();
            return std::tuple(stats.plansBuilt, stats.hits, stats.plansHeld, stats.weightBytes,
                              stats.workingBytes, stats.allocations);
          },
          WithoutGil())
      .def(
          "plan",
          [](const Engine& self, const std::vector<PortTuple>& inputs, const Names& outputs,
             const std::optional<std::string>& device) {
            return tupleOf(withoutGil(
                [&] { return self.plan(portsOf(inputs), outputs, deviceNamed(device)); }));
          },
          "inputs"_a, "outputs"_a, "device"_a.none())
      .def("profile", profile, "inputs"_a, "names"_a, "stream"_a);
}

void bindContext(nb::module_& module) {
  nb::class_<ExecutionContext>(module, "ExecutionContext")
      .def(nb::init<const Engine&>(), "engine"_a, WithoutGil())
      .def("run", runContext, "inputs"_a, "names"_a, "stream"_a, "for_numpy"_a, "out"_a, "waits"_a)
      .def("plan",
           [](ExecutionContext& self) { return tupleOf(withoutGil([&] { return self.plan(); })); })
      .def(
          "allocate",
          [](ExecutionContext& self, const std::string& type, const Sizes& shape) {
            return toDlpack(withoutGil([&] { return self.allocate(typeNamed(type), shape); }));
          },
          "dtype"_a, "shape"_a);
}

}  // namespace

void bindEngine(nb::module_& module) {
  bindOptions(module);
  nb::class_<Engine> engine(module, "Engine");
  engine
      .def_static(
          "from_files",
          [](const Path& model, const Path& config, const Options& options) {
            return Engine(model, config, options);
          },
          "model"_a, "config"_a, "options"_a, WithoutGil())
      .def_static(
          "from_bytes",
          [](const std::string& format, const nb::bytes& model, const nb::bytes& config,
             const Options& options) {
            const std::string_view first(model.c_str(), model.size());
            const std::string_view second(config.c_str(), config.size());
            return withoutGil([&] { return Engine::fromMemory(format, first, second, options); });
          },
          "format"_a, "model"_a, "config"_a, "options"_a)
      .def("with_options", &Engine::withOptions, "options"_a, WithoutGil())
      .def("run", runEngine, "inputs"_a, "names"_a, "stream"_a, "for_numpy"_a)
      .def("run_exchanged", runExchanged, "table"_a, "input"_a, "names"_a)
      .def(
          "prepare",
          [](const Engine& self, const std::vector<PortTuple>& inputs, const Names& outputs) {
            self.prepare(portsOf(inputs), outputs);
          },
          "inputs"_a, "outputs"_a, WithoutGil())
      .def(
          "save", [](const Engine& self, const Path& path) { self.save(path); }, "path"_a,
          WithoutGil())
      .def("serialize",
           [](const Engine& self) {
             const std::string bytes = withoutGil([&] { return self.serialize(); });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("calibrated", calibrate, "next"_a, "method"_a, "percentile"_a, "per_channel"_a,
           "measure_layers"_a, "error_budget"_a.none(), "precision"_a);
  bindDescriptions(engine);
  bindContext(module);

  module.def(
      "array_at",
      [](uintptr_t address, const std::string& type, const Sizes& shape, const std::string& device,
         int deviceIndex) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): ONNX Runtime's callers give addresses
        return toDlpack(Tensor::wrap(reinterpret_cast<void*>(address), typeNamed(type), shape, {},
                                     named<Device::Cuda>("device", device), deviceIndex));
      },
      "address"_a, "dtype"_a, "shape"_a, "device"_a, "device_index"_a);
  module.def(
      "to_host",
      [](const AnyArray& array) {
        const Tensor tensor = tensorOver(array);
        return resultsOf({withoutGil([&] { return tensor.to(Device::Cpu); })}, true).front();
      },
      "array"_a);
}

}  // namespace saker::python
