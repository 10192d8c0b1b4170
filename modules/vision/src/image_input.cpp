// Sizes a graph for an image, and copies the image's rows to where the device finds them.
#include "vision/image_input.hpp"

#include <algorithm>
#include <cstring>
#include <opencv2/core/utility.hpp>

#include "compile/passes.hpp"
#include "cpu/cpu.hpp"

namespace saker {

bool hasChannelsLast(const Shape& shape) {
  const auto isChannelCount = [](int64_t size) { return size == 1 || size == 3 || size == 4; };
  return shape.size() >= 3 && isChannelCount(shape.back()) &&
         !isChannelCount(shape[shape.size() - 3]);
}

Graph sizedGraph(const Graph& graph, std::span<const std::optional<InputSpec>> inputs,
                 const std::vector<std::string>& outputs, cv::Size size) {
  Graph sized = specialize(graph, inputs, outputs);
  const CompileOptions options;
  ConstantFolder folder(cpu::evaluate);
  Compilation compilation{options, cpu::target(), nullptr, folder,
                          std::make_shared<const std::vector<SourceLayer>>(graph.layers)};
  compilation.foldingBudget.allowForWeightsOf(graph);
  withContext([&] { return text("for an input of ", size.width, "x", size.height); },
              [&] { simplify(sized, compilation); });
  return sized;
}

int stagedRows(const BlobRecipe& recipe) {
  return recipe.rowsInPairs ? 2 * recipe.y.shownCount() : recipe.y.imageSize;
}

// This copy is what limits a stream of large frames, so several cores share it.
void stageRows(const uint8_t* image, size_t step, const BlobRecipe& recipe, uint8_t* staged) {
  constexpr int64_t kLeastStripeBytes = int64_t{512} << 10;
  constexpr int64_t kMostStripes = 8;
  const int rows = stagedRows(recipe);
  const auto copy = [&](const cv::Range& range) {
    for (int row = range.start; row < range.end; ++row) {
      int source = row;
      if (recipe.rowsInPairs) {
        const PixelPair pair = recipe.y.pairAt(recipe.y.firstShown() + row / 2, false);
        source = row % 2 == 0 ? pair.first : pair.second;
      }
      std::memcpy(staged + row * recipe.rowStride, image + source * step, recipe.rowStride);
    }
  };
  const int stripes = static_cast<int>(
      std::clamp<int64_t>(rows * recipe.rowStride / kLeastStripeBytes, 1, kMostStripes));
  cv::parallel_for_({0, stripes}, [&](const cv::Range& range) {
    copy({static_cast<int>(int64_t{rows} * range.start / stripes),
          static_cast<int>(int64_t{rows} * range.end / stripes)});
  });
}

}  // namespace saker
