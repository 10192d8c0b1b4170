// Copies parameters, blobs and shapes in and out of the public types.
#include "layers/layer_params.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "inference/mats.hpp"

namespace saker::dnn {
namespace {

int depthForBlob(DType type) {
  for (const int depth : {CV_8U, CV_8S, CV_16U, CV_16S, CV_64F}) {
    if (typeOfDepth(depth) == type) return depth;
  }
  if (type == DType::Bool) return CV_8U;
  return isInteger(type) ? CV_32S : CV_32F;
}

// Over the blob's own elements, which must be of the Mat's depth.
cv::Mat matOver(const HostTensor& blob) {
  MatShape sizes = matShapeOf(blob.shape());
  sizes.resize(std::max<size_t>(sizes.size(), 2), 1);
  return {sizes, depthForBlob(blob.type()), blob.data()};
}

HostTensor inDepthOfMat(const HostTensor& blob) {
  const DType type = typeOfDepth(depthForBlob(blob.type()));
  if (type != DType::Int32 || blob.type() == type) return blob.converted(type);
  // A slice's end, such as INT64_MAX, must stay large.
  Ints values = blob.toInts();
  for (int64_t& value : values) value = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX);
  return HostTensor::of(blob.shape(), values).converted(type);
}

}  // namespace

MatShape matShapeOf(const Shape& shape) {
  MatShape sizes;
  for (const int64_t size : shape) {
    require(size <= std::numeric_limits<int>::max(), "a Mat cannot have the shape ", shape);
    sizes.push_back(static_cast<int>(size));
  }
  return sizes.empty() ? MatShape{1} : sizes;
}

std::vector<MatShape> matShapesOf(const std::vector<Shape>& shapes) {
  std::vector<MatShape> result;
  result.reserve(shapes.size());
  for (const Shape& shape : shapes) result.push_back(matShapeOf(shape));
  return result;
}

Shape knownShapeOf(const MatShape& shape) {
  for (const int size : shape) require(size >= 0, "a size cannot be ", size);
  return {shape.begin(), shape.end()};
}

HostTensor blobOf(const cv::Mat& mat) {
  if (mat.empty()) return {};
  const Layout layout = layoutOf(mat);
  HostTensor blob(layout.type, layout.shape);
  copyElements(mat.data, layout, blob.data(), blob.layout());
  return blob;
}

cv::Mat matOfBlob(const HostTensor& blob) {
  return blob ? matOver(inDepthOfMat(blob)).clone() : cv::Mat();
}

bool holdsBlob(const cv::Mat& mat, const HostTensor& blob) {
  if (mat.empty() || blob.count() == 0) return mat.empty() && blob.count() == 0;
  const HostTensor converted = inDepthOfMat(blob);
  const cv::Mat expected = matOver(converted);
  return mat.type() == expected.type() && mat.size == expected.size && mat.isContinuous() &&
         std::memcmp(mat.data, expected.data, converted.bytes()) == 0;
}

LayerDefinition definitionOf(const LayerParams& params) {
  LayerDefinition definition{params.name, params.type};
  for (const auto& [key, value] : params) {
    LayerSetting& setting = definition.settings.emplace_back(LayerSetting{key});
    for (int i = 0; i < value.size(); ++i) {
      if (value.isInt()) {
        setting.integers.push_back(value.get<int64_t>(i));
      } else if (value.isReal()) {
        setting.reals.push_back(value.getRealValue(i));
      } else {
        setting.words.push_back(value.getStringValue(i));
      }
    }
  }
  for (const cv::Mat& blob : params.blobs) definition.blobs.push_back(blobOf(blob));
  return definition;
}

LayerParams paramsOf(const LayerDefinition& definition) {
  LayerParams params;
  params.name = definition.name;
  params.type = definition.type;
  const auto count = [](const auto& list) { return static_cast<int>(list.size()); };
  for (const auto& [key, integers, reals, words] : definition.settings) {
    if (!words.empty()) {
      params.set(key, DictValue::arrayString(words.begin(), count(words)));
    } else if (!reals.empty()) {
      params.set(key, DictValue::arrayReal(reals.begin(), count(reals)));
    } else {
      params.set(key, DictValue::arrayInt(integers.begin(), count(integers)));
    }
  }
  for (const HostTensor& blob : definition.blobs) params.blobs.push_back(matOfBlob(blob));
  return params;
}

}  // namespace saker::dnn
