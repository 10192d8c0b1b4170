// The CPU as a device: its memory, and a stream that does its work at once.
#include <atomic>
#include <chrono>
#include <cstring>
#include <new>

#include "blob_recipe.hpp"
#include "cpu/cpu.hpp"
#include "inspection.hpp"
#include "parallel.hpp"
#include "primitives/table.hpp"
#include "runtime/thread_limit.hpp"

namespace saker::cpu {
namespace {

void writeImage(const BlobRecipe& recipe, const void* image, void* blob) {
  constexpr int64_t kCostOfPixel = 16;
  const int32_t width = recipe.x.blobSize;
  const auto* pixels = static_cast<const uint8_t*>(image);
  const bool isPlain = recipe.isPlain();
  std::vector<PixelPair> columns(width);
  for (int32_t x = 0; x < width; ++x) columns[x] = recipe.columnsAt(x);
  parallelFor(recipe.y.blobSize, kCostOfPixel * width, [&](int64_t begin, int64_t end) {
    const BlobRecipe own = recipe;  // which the stores below cannot change
    for (int64_t y = begin; y < end; ++y) {
      const PixelPair rows = own.rowsAt(static_cast<int32_t>(y));
      for (int32_t x = 0; x < width; ++x) {
        if (isPlain) {
          own.writePixel(pixels, rows, columns[x], y * width + x, blob);
        } else {
          own.writeConvertedPixel(pixels, rows, columns[x], static_cast<int32_t>(y), x, blob);
        }
      }
    }
  });
}

struct CpuEvent final : Event {
  std::chrono::steady_clock::time_point time;

  double millisecondsSince(const Event& earlier) const override {
    const auto elapsed = time - static_cast<const CpuEvent&>(earlier).time;
    return std::chrono::duration<double, std::milli>(elapsed).count();
  }
};

class CpuStream final : public Stream {
 public:
  void copy(void* destination, const void* source, size_t bytes) override {
    if (bytes > 0) std::memmove(destination, source, bytes);
  }
  void copyAside(void* destination, const void* source, size_t bytes, Event* start,
                 Event* end) override {
    if (start != nullptr) mark(*start);
    copy(destination, source, bytes);
    if (end != nullptr) mark(*end);
  }
  void joinCopies() override {}
  void wait() override {}

  void makeBlob(std::span<const BlobImage> images) override {
    for (const BlobImage& image : images) writeImage(image.recipe, image.pixels, image.blob);
  }

  void survey(const void* floats, const Layout& layout, Peaks* peaks,
              uint32_t* notFinite) override {
    surveyFloats(floats, layout, peaks, notFinite);
  }
  void sample(const void* numbers, const Layout& layout, std::span<float> samples) override {
    sampleNumbers(numbers, layout, samples);
  }
  void dither(void* halves, const Layout& layout, uint32_t seed) override {
    ditherHalves(halves, layout, seed);
  }

  std::unique_ptr<Event> newEvent() override { return std::make_unique<CpuEvent>(); }
  void mark(Event& event) override {
    static_cast<CpuEvent&>(event).time = std::chrono::steady_clock::now();
  }

  std::unique_ptr<CapturedGraph> capture(const std::function<void()>& /*queueWork*/) override {
    return nullptr;
  }
  void replay(const CapturedGraph& /*recording*/) override { fail("the CPU makes no recordings"); }
};

Memory allocateAligned(size_t bytes) {
  static constexpr std::align_val_t kAlignment{kBufferAlignment};
  void* address = ::operator new(std::max<size_t>(bytes, 1), kAlignment, std::nothrow);
  require(address != nullptr, "cannot allocate ", bytes, " bytes of host memory");
  return {address, [](void* memory) { ::operator delete(memory, kAlignment); }};
}

class CpuBackend final : public Backend, public ThreadLimit {
 public:
  explicit CpuBackend(bool winograd) : winograd_(winograd) {}

  Memory allocate(size_t bytes) override {
    const Memory memory = allocateAligned(bytes);
    *bytesInUse_ += bytes;
    return {memory.get(), [owned = memory, bytes, inUse = bytesInUse_](void*) mutable {
              owned.reset();
              *inUse -= bytes;
            }};
  }
  Memory allocateHost(size_t bytes) override { return allocateAligned(bytes); }
  size_t bytesInUse() const override { return *bytesInUse_; }

  int allowedThreads() const override { return threadCount(); }

  std::unique_ptr<Stream> newStream() override { return std::make_unique<CpuStream>(); }

  std::vector<PrimitivePtr> prepare(std::span<const Step* const> steps, WeightStore& weights,
                                    const std::function<std::string(size_t)>& describe,
                                    const PrepareOptions& /*options*/) override {
    std::vector<PrimitivePtr> primitives(steps.size());
    for (size_t i = 0; i < steps.size(); ++i) {
      primitives[i] = withContext([&] { return describe(i); },
                                  [&] { return makePrimitive(*steps[i], weights, winograd_); });
    }
    return primitives;
  }

  DeviceFacts facts(Precision /*precision*/) const override {
    const int threads = threadCount();
    return {.name = text("CPU, ", threads, threads == 1 ? " thread" : " threads")};
  }

 private:
  bool winograd_;
  // Shared with the memory, which may outlive the backend.
  std::shared_ptr<std::atomic<size_t>> bytesInUse_ = std::make_shared<std::atomic<size_t>>(0);
};

}  // namespace

std::shared_ptr<Backend> createBackend(bool winograd) {
  return std::make_shared<CpuBackend>(winograd);
}

}  // namespace saker::cpu
