// The input of a network that takes the image, and those beside it.
#pragma once

#include <opencv2/core/types.hpp>

#include "blob_recipe.hpp"
#include "compile/compiler.hpp"

namespace saker {

// Caffe's Faster R-CNN takes the blob's height and width and a scale, and RT-DETR's own export the
// width and height that its boxes are wanted in.
inline constexpr const char* kImageInfoInput = "im_info";
inline constexpr const char* kTargetSizeInput = "orig_target_sizes";
// That scale as cv::dnn has it, which only sets the least size of a proposal.
inline constexpr float kImageInfoScale = 1.6F;

// Of an image's declared shape, with a batch or without.
bool hasChannelsLast(const Shape& shape);

// What `outputs` need for a blob of that size, with its shapes known and its constants folded.
Graph sizedGraph(const Graph& graph, std::span<const std::optional<InputSpec>> inputs,
                 const std::vector<std::string>& outputs, cv::Size size);

// The rows of an image on the host that its blob needs.
int stagedRows(const BlobRecipe& recipe);
// Copies them from rows that are `step` bytes apart, to rows with the recipe's stride.
void stageRows(const uint8_t* image, size_t step, const BlobRecipe& recipe, uint8_t* staged);

}  // namespace saker
