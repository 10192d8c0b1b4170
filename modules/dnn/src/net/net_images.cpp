// Net: images as inputs. The host only copies their bytes, and the device makes the blob.
#include <algorithm>
#include <opencv2/core/cuda.hpp>

#include "images/image_fitting.hpp"
#include "net/net_impl.hpp"
#include "runtime/images.hpp"
#include "vision/image_input.hpp"

namespace saker::dnn {
namespace {

// An 8-bit image on either device.
struct Pixels {
  cv::Size size;
  int64_t channels = 0;
  cv::Mat onHost;
  Memory onGpu;
  Ints strides;  // on the GPU: of rows, pixels and channels
  std::shared_ptr<TensorUse> use;
};

Pixels pixelsOfGpuMat(const cv::cuda::GpuMat& image) {
  require(image.depth() == CV_8U, "an image on the GPU must be 8-bit, found depth ", image.depth());
  return {.size = image.size(),
          .channels = image.channels(),
          .onGpu = {std::make_shared<cv::cuda::GpuMat>(image), image.data},
          .strides = {static_cast<int64_t>(image.step), image.channels(), 1}};
}

BlobRecipe recipeFor(const Pixels& image, cv::Size size, const Image2BlobParams& params,
                     DType type) {
  const auto [area, step, factor] = fitImage(image.size, size, params.paddingmode);
  BlobRecipe recipe{.x = {image.size.width, size.width, area.x, area.width, step[0]},
                    .y = {image.size.height, size.height, area.y, area.height, step[1]},
                    .channels = static_cast<int32_t>(image.channels),
                    .rowStride = image.onGpu ? image.strides[0] : image.size.width * image.channels,
                    .pixelStride = image.onGpu ? image.strides[1] : image.channels,
                    .channelStride = image.onGpu ? image.strides[2] : 1,
                    .swapRB = params.swapRB && image.channels >= 3,
                    .channelsLast = params.datalayout == DNN_LAYOUT_NHWC,
                    .asBytes = type == DType::UInt8};
  recipe.rowsInPairs = !image.onGpu && int64_t{2} * recipe.y.shownCount() < image.size.height;
  for (int channel = 0; channel < BlobRecipe::kMostChannels; ++channel) {
    recipe.border[channel] = cv::saturate_cast<uint8_t>(params.borderValue[channel]);
    recipe.mean[channel] = static_cast<float>(params.mean[channel]);
    recipe.scale[channel] = static_cast<float>(scaleOfEachChannel(params.scalefactor)[channel]);
  }
  return recipe;
}

DType typeOfInput(const detail::Access::NetImpl& network, const std::string& name) {
  return computedAs(network.graph().inputs[network.inputIndex(name)].storedType);
}

bool deviceMakes(DType type, const Image2BlobParams& params) {
  return type == DType::Float32 || (type == DType::UInt8 && keepsValues(params));
}

void setPixels(Net& net, const std::vector<Pixels>& batch, const Image2BlobParams& params,
               const std::string& name) {
  const Turns::Turn turn = detail::Access::takeTurn(net);
  auto& network = detail::Access::loaded(net);
  const DType type = typeOfInput(network, name);
  checkBlobParams(params, batch.size());
  require(deviceMakes(type, params),
          "an image on the GPU needs a float input, or a uint8 one with ",
          "no mean and no scale; found one of ", type);
  const cv::Size size = params.size.empty() ? batch[0].size : params.size;
  Images images{.use = batch[0].use};
  for (const Pixels& image : batch) {
    checkImage(images.batch.size(), image.size, image.channels, batch[0].channels);
    const BlobRecipe recipe = recipeFor(image, size, params, type);
    images.batch.push_back({recipe, image.onGpu, images.hostBytes});
    if (!image.onGpu) images.hostBytes += stagedRows(recipe) * recipe.rowStride;
  }
  const Shape shape = blobShape(batch.size(), batch[0].channels, size, params.datalayout);
  const size_t input = network.inputIndex(name);
  auto* staged = static_cast<uint8_t*>(
      network.inputs.stageImages(input, type, shape, images, network.largestShape(input)));
  network.turns.noteSet(input);
  for (size_t i = 0; i < batch.size(); ++i) {
    const Images::Image& image = images.batch[i];
    const cv::Mat& mat = batch[i].onHost;
    if (!image.onGpu) stageRows(mat.data, mat.step, image.recipe, staged + image.offset);
  }
}

void setMats(Net& net, const std::vector<cv::Mat>& mats, const Image2BlobParams& params,
             const std::string& name) {
  const Turns::Turn turn = detail::Access::takeTurn(net);
  const auto isEightBit = [](const cv::Mat& mat) { return mat.depth() == CV_8U && mat.dims == 2; };
  if (!std::ranges::all_of(mats, isEightBit) ||
      !deviceMakes(typeOfInput(detail::Access::loaded(net), name), params)) {
    return net.setInput(blobFromImagesWithParams(mats, params), name);
  }
  std::vector<Pixels> batch;
  batch.reserve(mats.size());
  for (const cv::Mat& mat : mats) batch.push_back({mat.size(), mat.channels(), mat});
  setPixels(net, batch, params, name);
}

}  // namespace

void Net::setInputImage(cv::InputArray image, const Image2BlobParams& params,
                        const cv::String& name) {
  if (!image.isGpuMat()) return setMats(*this, {image.getMat()}, params, name);
  setPixels(*this, {pixelsOfGpuMat(*static_cast<const cv::cuda::GpuMat*>(image.getObj()))}, params,
            name);
}

void Net::setInputImages(cv::InputArrayOfArrays images, const Image2BlobParams& params,
                         const cv::String& name) {
  if (!images.isGpuMatVector()) return setMats(*this, batchOf(images), params, name);
  std::vector<Pixels> batch;
  for (const auto& image : *static_cast<const std::vector<cv::cuda::GpuMat>*>(images.getObj())) {
    batch.push_back(pixelsOfGpuMat(image));
  }
  setPixels(*this, batch, params, name);
}

void Net::setInputImage(const Tensor& image, const Image2BlobParams& params,
                        const cv::String& name) {
  const int rank = rankOf(image.shape());
  require(image.type() == ElementType::UInt8 && rank >= 2 && rank <= 4 && !image.empty() &&
              std::ranges::max(image.shape()) <= INT32_MAX,
          "expected an image of uint8 [H,W], [H,W,C] or [N,H,W,C], found ", image.type(), " ",
          image.shape());
  const bool onGpu = image.device() == Device::Cuda;
  const bool isDense = internal::Access::arrayOf(image).strides.empty();
  const Array array = internal::Access::arrayOf(onGpu || isDense ? image : image.to(Device::Cpu));
  Layout layout = array.layout();
  if (rank == 2) {
    layout.shape.push_back(1);
    layout.strides.push_back(1);
  }
  if (rank < 4) {
    layout.shape.insert(layout.shape.begin(), 1);
    layout.strides.insert(layout.strides.begin(), 0);
  }
  const cv::Size size(static_cast<int>(layout.shape[2]), static_cast<int>(layout.shape[1]));
  const int64_t channels = layout.shape[3];
  checkImage(0, size, channels, channels);
  std::vector<Pixels> batch;
  std::vector<cv::Mat> mats;
  for (int64_t index = 0; index < layout.shape[0]; ++index) {
    uint8_t* first = static_cast<uint8_t*>(array.memory.get()) + index * layout.strides[0];
    if (onGpu) {
      const Ints strides(layout.strides.begin() + 1, layout.strides.end());
      batch.push_back({size, channels, {}, {array.memory, first}, strides, array.use});
    } else {
      mats.emplace_back(size, CV_8UC(static_cast<int>(channels)), first);
    }
  }
  onGpu ? setPixels(*this, batch, params, name) : setMats(*this, mats, params, name);
}

}  // namespace saker::dnn
