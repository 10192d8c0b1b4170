// The two ends of a frame's way through a network: from pixels to a blob, and from outputs to
// boxes and masks.
#pragma once

#include "blob_recipe.hpp"
#include "box_choice.hpp"
#include "kernels/tensor_view.hpp"
#include "mask_patch.hpp"

namespace saker::kernels {

cudaError_t makeBlob(const Gpu& gpu, cudaStream_t stream, const BlobImage* images, size_t count);

// As the op SelectBoxes defines them. Views are float32 or float16 with any strides; objectness,
// classes and angles may have no address.
struct BoxSelection {
  BoxCoding coding = BoxCoding::Centre;
  CellPyramid cells;
  TensorView boxes;
  TensorView scores;
  TensorView objectness;
  TensorView classes;
  TensorView angles;
  const BoxChoice* choice = nullptr;
  float* rows = nullptr;
  int rowCount = 0;  // for each image
};

cudaError_t selectBoxes(const Gpu& gpu, cudaStream_t stream, const BoxSelection& selection,
                        void* workspace);
size_t boxSelectionWorkspaceBytes(const BoxSelection& selection);

cudaError_t drawMasks(const Gpu& gpu, cudaStream_t stream, const MaskSources& sources,
                      uint32_t* words, int count);

}  // namespace saker::kernels
