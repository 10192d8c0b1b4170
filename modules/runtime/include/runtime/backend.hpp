// What the executor needs from a device.
#pragma once

#include <functional>

#include "compile/options.hpp"
#include "compile/plan.hpp"
#include "core/log_scope.hpp"
#include "faults.hpp"

namespace saker {

using Memory = std::shared_ptr<void>;

struct BlobImage;
class ExitGate;

// A moment in a stream's work.
class Event {
 public:
  virtual ~Event() = default;
  // Both events must have been reached.
  virtual double millisecondsSince(const Event& earlier) const = 0;
  virtual bool isReached() const { return true; }
  virtual void wait() const {}
};

// Work that a stream captured, addresses included.
class CapturedGraph {
 public:
  virtual ~CapturedGraph() = default;
};

// It keeps a buffer's alignment, and changes bits in both halves of an address.
constexpr int64_t trialShiftOf(size_t port) {
  return -0x123456700 * static_cast<int64_t>(port + 1);
}

// An ordered queue of work, used by one thread at a time. The CPU's does its work at once.
class Stream {
 public:
  virtual ~Stream() = default;

  // Either side may be in host or device memory.
  virtual void copy(void* destination, const void* source, size_t bytes) = 0;
  // The same on a second queue: it starts after the work so far, and later work does not wait for
  // it until joinCopies(). The events, where given, are marked around it.
  virtual void copyAside(void* destination, const void* source, size_t bytes, Event* start,
                         Event* end) = 0;
  virtual void joinCopies() = 0;
  virtual void wait() = 0;

  // Writes the images of one blob.
  virtual void makeBlob(std::span<const BlobImage> images) = 0;

  // Order the work of this stream and of a caller's, given by the device's own handle, without
  // making the host wait: what is queued from now on starts after what the other has queued so far.
  virtual void follow(void* /*callersStream*/) {}
  virtual void lead(void* /*callersStream*/) {}
  // The same after the streams that executables use when they name none: the process's and this
  // thread's.
  virtual void followDefaultStreams() {}
  virtual void follow(const Event& /*event*/) {}

  // These look at a tensor of this device, and answer in memory from Backend::allocateHost.
  // `peaks` may be null; `notFinite` is set to 1 or left alone.
  virtual void survey(const void* floats, const Layout& layout, Peaks* peaks,
                      uint32_t* notFinite) = 0;
  // At sampledIndex() in row-major order, of floats or of UInt8. No more than there are elements.
  virtual void sample(const void* numbers, const Layout& layout, std::span<float> samples) = 0;
  // Replaces each element with dithered().
  virtual void dither(void* halves, const Layout& layout, uint32_t seed) = 0;

  virtual std::unique_ptr<Event> newEvent() = 0;
  // An event that costs less, and tells no time.
  virtual std::unique_ptr<Event> newFence() { return newEvent(); }
  virtual void mark(Event& event) = 0;  // inside a captured graph too

  // Names the work that is queued until the matching call, for outside profilers.
  virtual void beginRange(const std::string& /*name*/) {}
  virtual void endRange() {}

  // Records what `queueWork` queues, without running it. Null, and `queueWork` is not called, where
  // the device gains nothing from captured graph. Null too if another thread has spoilt the
  // captured graph.
  virtual std::unique_ptr<CapturedGraph> capture(const std::function<void()>& queueWork) = 0;
  // Within a capture, work can branch: what is queued after resumeAfter() follows just the work
  // that had been queued when those steps' ends were noted.
  virtual bool canBranch() const { return false; }
  virtual void noteEnd(size_t /*step*/) {}
  virtual void resumeAfter(std::span<const size_t> /*steps*/) {}

  // Finds where a graph holds the addresses of `ports` tensors, from the same work as it was and
  // with tensor i moved by trialShiftOf(i) bytes. Nothing runs. False if they cannot all be told.
  virtual bool findPorts(CapturedGraph& /*graph*/, size_t /*ports*/,
                         const std::function<void(bool isShifted)>& /*queueWork*/) {
    return false;
  }
  // Later replays have tensor i `shifts[i]` bytes from where it was captured.
  virtual void movePorts(CapturedGraph& /*graph*/, std::span<const int64_t> /*shifts*/) {}
  virtual void replay(const CapturedGraph& recording) = 0;
};

// The addresses for one run of a step: those of each operand's first element, null where it has no
// buffer.
struct Launch {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  void* workspace = nullptr;  // aligned to kBufferAlignment, contents undefined
  Stream* stream = nullptr;
  // Where a device that cannot throw reports. Either may be null.
  uint32_t* notFinite = nullptr;
  BadIndex* badIndex = nullptr;
  // Of a step that comes soon. A kernel may fetch them into the cache.
  std::span<const std::byte> upcomingWeights;
};

// What a primitive does with an infinity or a NaN that it reads.
enum class OverflowHandling : uint8_t {
  AsItsOp,
  NeverHides,  // it shows in the outputs, or sets Launch::notFinite
  Reports,     // it sets Launch::notFinite
};

// A step, ready to run. It never changes, so threads share it; running allocates no device memory.
// It may be run with other addresses each time, each as aligned as its operand says.
class Primitive {
 public:
  virtual ~Primitive() = default;
  virtual void run(const Launch& launch) const = 0;
  virtual size_t workspaceBytes() const { return 0; }
  virtual OverflowHandling overflowHandling() const { return OverflowHandling::AsItsOp; }
  // The largest that it reads, in the device's memory.
  virtual std::span<const std::byte> weights() const { return {}; }
  // The kernel or kernels chosen, for profiles.
  virtual std::string kernelName() const = 0;
};

// For each step, the weights of the next that has some, if they would stay in the cache until then.
inline std::vector<std::span<const std::byte>> upcomingWeightsOf(
    std::span<const std::span<const std::byte>> weights) {
  constexpr size_t kMostBytes = 6 << 20;
  std::vector<std::span<const std::byte>> upcoming(weights.size());
  std::span<const std::byte> next;
  for (size_t step = weights.size(); step-- > 0;) {
    if (next.size() <= kMostBytes) upcoming[step] = next;
    if (!weights[step].empty()) next = weights[step];
  }
  return upcoming;
}

// Forms of constants, each made once for all of a model's plans and freed with its last user.
class WeightStore {
 public:
  virtual ~WeightStore() = default;
  // The result of `pack()`, a host tensor, in the device's memory. `form` tells apart the packings
  // of one constant.
  virtual Memory get(const HostTensor& constant, const std::string& form,
                     const std::function<HostTensor()>& pack) = 0;
  // The constant stored as `layout`, which is packed and has its shape.
  Memory get(const HostTensor& constant, const Layout& layout);
};

struct DeviceFacts {
  std::string name;
  double bytesPerSecond = 0;       // of memory; 0 if unknown
  double operationsPerSecond = 0;  // in products, at the precision asked for; 0 if unknown
  int architecture = 0;            // 90 for sm_90; 0 for a CPU
};

// How much preparing a step may cost.
enum class Effort : uint8_t {
  Tune,        // time the candidates
  Anticipate,  // choose without timing, and make what the step will need at other sizes
  Reuse,       // choose without timing, from what is made already wherever that can run the step
};

class TuningRecord;

// Told the share of a plan's tuning that is done, from 0 to 1, on the thread that asked for it.
using Progress = std::function<void(double share)>;

struct PrepareOptions {
  Effort effort = Effort::Tune;
  size_t workspaceLimit = kNoWorkspaceLimit;
  std::shared_ptr<TuningRecord> record;  // asked first, and told every choice; may be null
  Progress progress;                     // may be empty
};

// Threads may share a backend.
class Backend {
 public:
  virtual ~Backend() = default;

  // Aligned to kBufferAlignment. The memory may outlive the backend.
  virtual Memory allocate(size_t bytes) = 0;
  // Host memory that the device copies to and from at full speed.
  virtual Memory allocateHost(size_t bytes) = 0;
  // What allocate() has handed out and not got back.
  virtual size_t bytesInUse() const = 0;
  // Grows whenever work for the calling thread fails for want of the device's memory.
  virtual int64_t shortages() const { return 0; }
  // Whether primitives can use the memory at this address.
  virtual bool reaches(const void* /*address*/) const { return true; }

  virtual std::unique_ptr<Stream> newStream() = 0;

  // A primitive for each step, choosing by timing where there is a choice. No step has an output of
  // no elements. They come together so that compiling can run side by side. Errors name the step
  // by `describe(index)`.
  virtual std::vector<std::shared_ptr<const Primitive>> prepare(
      std::span<const Step* const> steps, WeightStore& weights,
      const std::function<std::string(size_t)>& describe, const PrepareOptions& options) = 0;

  virtual DeviceFacts facts(Precision precision) const = 0;
};

struct BackendOptions {
  int deviceIndex = 0;
  std::string cacheDir;  // of tuning results and compiled kernels; empty for the user's cache
  ExitGate* exitGate = nullptr;  // for the backend's own threads; may be null
  LogFunction log = nullptr;     // for a backend in a library of its own
};

// The CUDA library's entry point, with C linkage. It returns a new backend, or throws with the
// reason why there is none.
using CreateBackend = Backend* (*)(const BackendOptions& options);
inline constexpr const char* kCreateCudaBackendSymbol = "sakerCreateCudaBackend";
// Its other one counts the GPUs, or throws with the reason why none can be used. It opens none.
using CountDevices = int (*)();
inline constexpr const char* kCountCudaDevicesSymbol = "sakerCountCudaDevices";

}  // namespace saker
