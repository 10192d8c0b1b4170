// Finds the image's input by its name and declared shape.
#include "images/image_port.hpp"

#include <algorithm>

#include "vision/image_input.hpp"

namespace saker::tasks {
namespace {

// Hugging Face's DETR has a 1 for each pixel that is no padding.
constexpr const char* kPixelMaskInput = "pixel_mask";

bool describesTheImage(const GraphPort& input) {
  return input.name == kImageInfoInput || input.name == kTargetSizeInput ||
         input.name == kPixelMaskInput;
}

}  // namespace

ImagePort::ImagePort(const Graph& graph) : inputs(graph.inputs) {
  const auto isImage = std::not_fn(describesTheImage);
  const auto image = std::ranges::find_if(inputs, isImage);
  require(image != inputs.end(), "the model has no input for an image");
  const auto other = std::find_if(image + 1, inputs.end(), isImage);
  if (other != inputs.end()) {
    fail("the model has the input '", other->name, "' beside '", image->name,
         "', and an image gives no values for it");
  }
  index = image - inputs.begin();
  type = computedAs(image->storedType);
  Shape shape = image->declaredShape.value_or(Shape(4, kUnknown));
  require(
      (shape.size() == 3 || shape.size() == 4) && (type == DType::Float32 || type == DType::UInt8),
      "expected input '", image->name,
      "' to take images, as floats or uint8 of 3 or 4 axes; found ", image->storedType, " ", shape);
  hasBatchAxis = shape.size() == 4;
  if (!hasBatchAxis) shape.insert(shape.begin(), 1);
  channelsLast = hasChannelsLast(shape);
  const int64_t declared = shape[channelsLast ? 3 : 1];
  require(declared == 1 || declared == 3 || declared == kUnknown, "expected input '", image->name,
          "' to take images of 1 or 3 channels, found ", *image->declaredShape);
  channels = declared == 1 ? 1 : 3;
  images = std::max<int64_t>(shape[0], 1);
  batchIsOpen = shape[0] == kUnknown;
  const cv::Size size(cv::saturate_cast<int>(shape[channelsLast ? 2 : 3]),
                      cv::saturate_cast<int>(shape[channelsLast ? 1 : 2]));
  if (!size.empty()) declaredSize = size;
}

Shape ImagePort::shapeFor(int64_t count, cv::Size size) const {
  Shape shape = channelsLast ? Shape{size.height, size.width, channels}
                             : Shape{channels, size.height, size.width};
  if (hasBatchAxis) shape.insert(shape.begin(), count);
  return shape;
}

std::vector<std::optional<InputSpec>> ImagePort::specsFor(int64_t count, cv::Size size) const {
  std::vector<std::optional<InputSpec>> specs;
  specs.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    specs.emplace_back(
        InputSpec{computedAs(inputs[i].storedType),
                  i == index ? shapeFor(count, size) : valuesOf(i, count, size).shape()});
  }
  return specs;
}

HostTensor ImagePort::valuesOf(size_t input, int64_t count, cv::Size size) const {
  const GraphPort& port = inputs[input];
  const cv::Size2f sides = size;
  std::vector<float> ofOne{1};
  Shape shape{count, size.height, size.width};
  if (port.name == kPixelMaskInput) {
    const Shape declared = port.declaredShape.value_or(shape);
    for (size_t axis = 1; axis < 3 && declared.size() == 3; ++axis) {
      if (declared[axis] > 0) shape[axis] = declared[axis];
    }
  } else {
    ofOne = port.name == kImageInfoInput ? std::vector{sides.height, sides.width, kImageInfoScale}
                                         : std::vector{sides.width, sides.height};
    shape = {count, std::ssize(ofOne)};
  }
  const HostTensor values(DType::Float32, shape);
  for (size_t i = 0; float& value : values.values<float>()) value = ofOne[i++ % ofOne.size()];
  return values.converted(computedAs(port.storedType));
}

}  // namespace saker::tasks
