// The two ends of a frame's way through a network: from pixels to a blob, and from outputs to
// boxes.
#pragma once

#include "blob_recipe.hpp"
#include "box_choice.hpp"
#include "kernels/tensor_view.hpp"

namespace saker::kernels {

cudaError_t makeBlob(const Gpu& gpu, cudaStream_t stream, const BlobRecipe& recipe,
                     const void* image, void* blob);

// As the op SelectBoxes defines them. Views are float32 or float16 with any strides; objectness and
// classes may have no address.
struct BoxSelection {
  BoxCoding coding = BoxCoding::Centre;
  CellPyramid cells;
  TensorView boxes;
  TensorView scores;
  TensorView objectness;
  TensorView classes;
  const BoxChoice* choice = nullptr;
  float* rows = nullptr;
  int rowCount = 0;
};

cudaError_t selectBoxes(const Gpu& gpu, cudaStream_t stream, const BoxSelection& selection,
                        void* workspace);
size_t boxSelectionWorkspaceBytes(const BoxSelection& selection);

}  // namespace saker::kernels
