// Kernels whose block computes a tile of pixels for a slab of channels, from a copy of the input
// under it in shared memory.
#pragma once

#include <string>
#include <vector>

#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

struct HaloTiling {
  ConvolutionAxis height;
  ConvolutionAxis width;
  int batch = 0;
  Strides strides;       // of the input, in vectors
  int pixelVectors = 0;  // likewise
  // A tile of the output, and the input under it.
  int images = 1;
  Divisor rows;
  Divisor columns;
  Divisor inputRows;
  Divisor inputColumns;
  Divisor slabVectors;
  Divisor rowVectors;  // of a staged row
  int pitch = 0;       // from one staged pixel to the next, in bytes
  // Blocks count these, the slabs fastest, and then the images.
  Divisor slabs;
  Divisor tilesAcross;
  Divisor tilesDown;
  int blocks = 0;

  __host__ __device__ int pixels() const { return images * rows.value * columns.value; }
  __host__ __device__ int inputPixels() const {
    return images * inputRows.value * inputColumns.value;
  }
  int stagedBytes() const { return inputPixels() * pitch; }
  // As "2x7x14": images, rows and columns.
  std::string name() const;
};

struct HaloWishes {
  int slabs = 1;
  int slabVectors = 1;
  int pitch = kVectorBytes;
  // A tile's sides are multiples of the first two, and it costs as a multiple of the third.
  int rowUnit = 1;
  int columnUnit = 1;
  int pixelUnit = 1;
  int otherSharedBytes = 0;
};

HaloTiling haloTilingOf(const Geometry& geometry, const HaloWishes& wishes, int images, int rows,
                        int columns);

// The tilings that waste least at each of a few sizes, with the one that best fills the GPU first.
// For a flat convolution that reads vectors.
std::vector<HaloTiling> haloTilings(const Gpu& gpu, const Geometry& geometry,
                                    const HaloWishes& wishes);

}  // namespace saker::kernels::convolution
