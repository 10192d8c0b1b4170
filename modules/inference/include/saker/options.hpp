// Every setting of an engine, in one value.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>

#include "saker/log.hpp"
#include "saker/types.hpp"

namespace saker {

/// What a convolution or a matrix multiplication computes in under Precision::Int8 or Fp8.
enum class LayerPrecision {
  Automatic,  ///< 8 bits where that is faster and the error budget allows it
  Int8,       ///< under Precision::Fp8, that
  Float,      ///< FP16 on the GPU, float32 on the CPU
};

/// Where a layer is named, an output's name stands for the layer that computes it.
struct Options {
  /// The shapes that an input may have. Kernels are tuned at `optimal`, and memory is reserved for
  /// `max`.
  struct ShapeRange {
    std::vector<int64_t> min;
    std::vector<int64_t> optimal;
    std::vector<int64_t> max;
  };

  /// Left alone: a GPU if there is one. To ask for Device::Cuda where there is none is an error.
  std::optional<Device> device;
  /// The GPU by CUDA's numbering, whichever is current in the calling thread.
  int deviceIndex = 0;
  /// Left alone: an engine file's, and else Precision::Fp32.
  std::optional<Precision> precision;
  /// By input name. An input that is not named keeps an engine file's range.
  std::map<std::string, ShapeRange> shapeRanges;
  /// Pins layers, whatever their speed, the error budget and an engine file say.
  std::map<std::string, LayerPrecision> layerPrecisions;

  /// Off, each layer that computes is a step of its own.
  bool fusion = true;
  /// On, the CPU runs large 3x3 convolutions by Winograd's algorithm, which rounds a little more
  /// and spreads an infinity or a NaN to nearby pixels.
  bool winograd = true;
  /// Off, a layer that the GPU cannot take is an error.
  bool allowFallback = true;
  /// These run on the CPU, also while fallback is off.
  std::set<std::string> layersOnCpu;
  /// Fewer GPU steps than this between two CPU steps run on the CPU too.
  int minSegmentSize = 1;

  /// Where tuning results and compiled kernels are kept; empty for the user's cache folder.
  std::string cacheDir;
  /// What the cached plans may take, beside the weights and the arenas. The plan that was used
  /// longest ago makes room.
  size_t planCacheBytes = size_t{128} << 20;
  /// How many plans are kept at most.
  size_t planCacheSize = SIZE_MAX;
  /// The bytes of scratch memory that a kernel may ask for on the GPU.
  size_t workspaceLimit = SIZE_MAX;

  /// Gets what the calls of the engine and of its contexts log, in place of OpenCV's logger.
  LogCallback log;
  /// Is told the share that is done, from 0 to 1, while tuning takes long. It must not use the
  /// engine. Without one, the log gets that at LogLevel::Info.
  std::function<void(double share)> tuningProgress;
};

}  // namespace saker
