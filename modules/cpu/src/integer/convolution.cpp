// Widens a block of patches to 16 bits, and multiplies it with one panel of filters after another.
#include "integer/convolution.hpp"

#include <algorithm>
#include <cstring>

#include "elementwise/vector_math.hpp"
#include "graph/ops/linear.hpp"
#include "parallel.hpp"
#include "sliding_window.hpp"

namespace saker::cpu::integer {
namespace {

// A block stays in the second cache, unless it would then have too few rows to pay for reading the
// weights again.
constexpr int64_t kBlockElements = 96 << 10;
constexpr int64_t kLeastTilesInBlock = 6;
constexpr int64_t kMostTilesInBlock = 16;

template <class Byte>
SAKER_WIDE_VECTORS void widenBytes(const void* bytes, int64_t count, int16_t* wide) {
  const auto* values = static_cast<const Byte*>(bytes);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) wide[i] = values[i];  // NOLINT(*-signed-char-misuse)
}

// To [panels, depth / 2, panel, 2], with zeros to fill up. The depth is taps, then channels.
HostTensor packedInPanels(const HostTensor& filters, int64_t panel, int64_t depth) {
  const int64_t count = filters.shape()[0];
  const int64_t channels = filters.shape()[1];
  const int64_t taps = filters.count() / count / channels;
  HostTensor packed = HostTensor::zeros(DType::Int8, {ceilDiv(count, panel), depth / 2, panel, 2});
  const int8_t* weight = filters.values<const int8_t>().data();
  for (int64_t filter = 0; filter < count; ++filter) {
    int8_t* own = &packed.values<int8_t>()[filter / panel * panel * depth + filter % panel * 2];
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t k = channel; k < taps * channels; k += channels) {
        own[k / 2 * 2 * panel + k % 2] = *weight++;
      }
    }
  }
  return packed;
}

class PatchProduct final : public Primitive {
 public:
  PatchProduct(const WindowGeometry& geometry, const Layout& data, const HostTensor& filters,
               WeightStore& store, const Kernel& kernel)
      : kernel_(kernel),
        window_(geometry),
        widen_(data.type == DType::Int8 ? &widenBytes<int8_t> : &widenBytes<uint8_t>),
        filters_(filters.shape()[0]),
        channels_(filters.shape()[1]),
        depth_(ceilDiv(window_.taps() * channels_, 2) * 2),
        pixels_(data.shape[0] * window_.outputPixels()),
        isDataPatches_(geometry.isPointwise() && depth_ == channels_),
        tiles_(ceilDiv(pixels_, kRowsAtOnce)),
        blocks_(ceilDiv(tiles_, std::clamp(kBlockElements / (kRowsAtOnce * depth_),
                                           kLeastTilesInBlock, kMostTilesInBlock))),
        weights_(store.get(filters, text("int8 panels of ", kernel.panel, filters.shape()),
                           [&] { return packedInPanels(filters, kernel.panel, depth_); })) {}

  // Threads share the panels of a block too, as there may be only one.
  void run(const Launch& launch) const override {
    const int64_t panels = ceilDiv(filters_, kernel_.panel);
    const int64_t mostRows = ceilDiv(tiles_, blocks_) * kRowsAtOnce;
    parallelFor(blocks_ * panels, mostRows * depth_, [&](int64_t begin, int64_t end) {
      const HostTensor patches(DType::Int16, {mostRows, depth_});
      auto* wide = static_cast<int16_t*>(patches.data());
      for (int64_t item = begin; item < end; ++item) {
        const int64_t first = firstPixelOf(item / panels);
        const int64_t rows = firstPixelOf(item / panels + 1) - first;
        const int64_t filter = item % panels * kernel_.panel;
        if (item == begin || filter == 0) gather(launch.inputs[ops::kData], first, rows, wide);
        kernel_.multiply({wide, static_cast<const int8_t*>(weights_.get()) + filter * depth_,
                          static_cast<float*>(launch.outputs[0]) + first * filters_ + filter, rows,
                          depth_, std::min(kernel_.panel, filters_ - filter), filters_});
      }
    });
  }

  std::string kernelName() const override { return text("int8 product ", kernel_.name); }

 private:
  int64_t firstPixelOf(int64_t block) const {
    return std::min(tiles_ * block / blocks_ * kRowsAtOnce, pixels_);
  }

  void gather(const void* data, int64_t first, int64_t rows, int16_t* patches) const {
    const auto* bytes = static_cast<const std::byte*>(data);
    if (isDataPatches_) return widen_(bytes + first * depth_, rows * depth_, patches);
    std::vector<std::byte> patch(depth_);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t image = (first + row) / window_.outputPixels();
      copyPatch(bytes + image * window_.inputPixels() * channels_,
                (first + row) % window_.outputPixels(), patch);
      widen_(patch.data(), depth_, patches + row * depth_);
    }
  }

  // Taps that lie side by side are copied at once, as an image has few channels.
  void copyPatch(const std::byte* image, int64_t pixel, std::span<std::byte> patch) const {
    std::ranges::fill(patch, std::byte{});
    int64_t from = 0;
    int64_t to = 0;
    int64_t length = 0;
    const auto copyRun = [&] {
      std::memcpy(patch.data() + to * channels_, image + from * channels_, length * channels_);
    };
    window_.forEachTap(pixel, [&](int64_t covered, int64_t tap) {
      if (covered != from + length || tap != to + length) {
        copyRun();
        from = covered;
        to = tap;
        length = 0;
      }
      ++length;
    });
    copyRun();
  }

  Kernel kernel_;
  SlidingWindow window_;
  void (*widen_)(const void*, int64_t, int16_t*);
  int64_t filters_;
  int64_t channels_;
  int64_t depth_;
  int64_t pixels_;  // of all images
  bool isDataPatches_;
  int64_t tiles_;  // of kRowsAtOnce pixels
  int64_t blocks_;
  Memory weights_;
};

}  // namespace

PrimitivePtr makeConvolution(const WindowGeometry& geometry, const Layout& data,
                             const HostTensor& filters, WeightStore& weights,
                             const Kernel& kernel) {
  return std::make_shared<PatchProduct>(geometry, data, filters, weights, kernel);
}

}  // namespace saker::cpu::integer
