// Saker's engine: a model that any thread can run, and the contexts that it runs in.
//
// Every error is an exception derived from cv::Exception.
#pragma once

#include "saker/calibration.hpp"
#include "saker/diagnostics.hpp"
#include "saker/options.hpp"
#include "saker/tensor.hpp"

struct CUstream_st;  // a cudaStream_t points to one

namespace saker {

class ContextState;
class EngineState;

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// What one run computes, and where it leaves that.
struct RunOptions {
  /// Any of the model's tensors or layers. Left empty: the declared outputs, in order.
  std::vector<std::string> outputs;
  /// Left alone: the GPU if an input, or an output that is passed in, lies there; else the host.
  std::optional<Device> outputDevice;
  /// The run starts after the work that is queued here, as it does after that of the default
  /// streams. The memory of its results, once let go, serves only runs that name this stream.
  CUstream_st* stream = nullptr;
};

/// Gets, from any thread, what is logged outside the engines that have an Options::log: by a Net,
/// for one. It stays alive until the process ends. An empty one restores OpenCV's logger.
SAKER_API void setLogCallback(LogCallback callback);

/// A model with its weights and plans. It never changes, and any thread may use it. Copies are
/// handles to one engine.
///
/// The first run for each set of input shapes and outputs builds a plan, which later ones reuse.
/// The first shapes are tuned, which takes seconds on a GPU; other sizes borrow their choices.
class SAKER_API Engine {
 public:
  /// Opens an ONNX model, a frozen TensorFlow graph or an engine file.
  explicit Engine(const std::string& model, const Options& options = {});
  /// The same for a model of two files in either order, as TensorFlow, Darknet and Caffe have them.
  Engine(const std::string& model, const std::string& config, const Options& options);
  /// `format` is "onnx", "tensorflow", "tflite", "darknet", "caffe" or "saker". The bytes are not
  /// needed afterwards.
  static Engine fromMemory(const std::string& format, std::string_view model,
                           const Options& options = {});
  static Engine fromMemory(const std::string& format, std::string_view model,
                           std::string_view config, const Options& options);
  Engine(const Engine&) = default;
  Engine& operator=(const Engine&) = default;
  ~Engine();

  /// Another engine for the same model, which is not read again. `options` replace this one's.
  Engine withOptions(const Options& options) const;

  /// In declared order.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// An input's position. Throws for an unknown name.
  size_t inputIndex(const std::string& name) const;
  /// The optimal shape of the input's range, or else the declared one with 1 for an open batch
  /// size; absent if anything else is open.
  std::optional<std::vector<int64_t>> defaultShape(const std::string& input) const;
  /// The file's own key-value pairs, which engine files keep: ONNX's `metadata_props`, or the
  /// `NAME.scale` and `NAME.zero_point` of a TFLite model's quantised inputs and outputs.
  const std::map<std::string, std::string>& metadata() const;
  /// The files that the model was read from, external weights included, as absolute paths.
  std::vector<std::string> sourceFiles() const;

  /// With the device, the precision and the ranges filled in.
  const Options& options() const;
  Device device() const;
  /// What it computes in. The CPU has Precision::Fp32 in place of Tf32, Fp16 and Bf16.
  /// A card before sm_89 has Fp16 in place of Fp8, and one before sm_80 Fp32 in place of Bf16.
  Precision precision() const;
  DeviceInfo deviceInfo() const;

  /// Borrows a context, runs, and waits. No later call writes to the results.
  ///
  /// There is a tensor for each input, on either device; one that the outputs do not need may be
  /// undefined. Its type must be the input's, but Float32, Float16 and BFloat16 may stand for each
  /// other.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const RunOptions& options = {}) const;
  /// The same with the inputs by name, in any order.
  std::vector<Tensor> run(const std::vector<NamedTensor>& inputs,
                          const RunOptions& options = {}) const;

  /// Builds and tunes now the plan for inputs of these types and shapes, and for these tensors or
  /// else the declared outputs. An input that is not listed counts with its defaultShape.
  void prepare(const std::vector<Port>& inputs = {},
               const std::vector<std::string>& outputs = {}) const;
  /// Describes that plan, and neither builds nor tunes it. `device`, if it is not the engine's,
  /// need not be in this machine.
  PlanInfo plan(const std::vector<Port>& inputs = {}, const std::vector<std::string>& outputs = {},
                std::optional<Device> device = {}) const;
  PlanCacheStats cacheStats() const;

  /// Writes an engine file: the model and its metadata, the precision and ranges as its defaults,
  /// and the tuning results so far. An existing file is replaced whole, and keeps its mode and
  /// symbolic links. The files of the source model are refused.
  void save(const std::string& path) const;
  /// The bytes of that file, for fromMemory with the format "saker".
  std::string serialize() const;

  struct Sample {
    /// In declared order, of any type. The sizes must be the declared ones or within the input's
    /// range, apart from the batch size.
    std::vector<Tensor> inputs;
    std::string name;  ///< for errors; its number if this is empty
  };
  /// An engine like this one in `options.precision`, with scales from the samples that `next` gives
  /// until it has none. Calibration runs on the CPU, and fills `report` unless that is null.
  Engine calibrated(const std::function<std::optional<Sample>()>& next,
                    const CalibrationOptions& options = {},
                    CalibrationReport* report = nullptr) const;

 private:
  friend class ExecutionContext;
  friend struct internal::Access;
  explicit Engine(std::shared_ptr<EngineState> state);
  std::shared_ptr<EngineState> state_;
};

/// A stream and an arena, for one caller at a time: a call that overlaps another throws. It keeps
/// its engine alive.
class SAKER_API ExecutionContext {
 public:
  explicit ExecutionContext(const Engine& engine);
  ExecutionContext(ExecutionContext&& other) noexcept;
  ExecutionContext& operator=(ExecutionContext&& other) noexcept;
  ~ExecutionContext();

  const Engine& engine() const { return engine_; }

  /// As Engine::run, but a tensor in `outputs` is written in place if its type, shape and device
  /// fit, and replaced otherwise. Passing the same ones each time allocates nothing.
  void run(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs,
           const RunOptions& options = {});
  void run(const std::vector<NamedTensor>& inputs, std::vector<Tensor>& outputs,
           const RunOptions& options = {});

  /// The same with the outputs on the engine's device, in the order of your stream: the run starts
  /// after the work that is queued there, and work queued later sees its outputs. `names` are as
  /// RunOptions::outputs.
  ///
  /// It returns at once unless it is the first in FP16, or the host has a part in it: an input
  /// there, a layer on the CPU or sizes that depend on data. What fails later is thrown by the
  /// outputs' copies, or by the next call. An engine on the CPU ignores `stream`, and waits.
  void enqueue(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs, CUstream_st* stream,
               const std::vector<std::string>& names = {});
  void enqueue(const std::vector<NamedTensor>& inputs, std::vector<Tensor>& outputs,
               CUstream_st* stream, const std::vector<std::string>& names = {});

  /// A tensor that is not initialised. On the host, the engine's GPU copies it at full speed.
  Tensor allocate(ElementType type, const std::vector<int64_t>& shape, Device device = Device::Cpu);

  /// The plan of the last run, with the layers that FP16 has widened. Throws before the first.
  PlanInfo plan();
  /// Does the last run again with a timer around each step, on the device. Throws before the first.
  std::vector<ProfileRow> profile();

 private:
  class Call;
  Engine engine_;
  std::unique_ptr<ContextState> state_;
};

}  // namespace saker
