// cv2.dnn's constants, blobs and suppression.
#include <saker/dnn.hpp>

#include "bindings.hpp"

namespace saker::python {
namespace {

using dnn::Image2BlobParams;

void bindConstants(nb::module_& module) {
#define SAKER_CONSTANT(name) module.attr("DNN_" #name) = static_cast<int>(dnn::DNN_##name)
  SAKER_CONSTANT(BACKEND_DEFAULT);
  SAKER_CONSTANT(BACKEND_HALIDE);
  SAKER_CONSTANT(BACKEND_INFERENCE_ENGINE);
  SAKER_CONSTANT(BACKEND_OPENCV);
  SAKER_CONSTANT(BACKEND_VKCOM);
  SAKER_CONSTANT(BACKEND_CUDA);
  SAKER_CONSTANT(BACKEND_WEBNN);
  SAKER_CONSTANT(BACKEND_TIMVX);
  SAKER_CONSTANT(BACKEND_CANN);
  SAKER_CONSTANT(TARGET_CPU);
  SAKER_CONSTANT(TARGET_OPENCL);
  SAKER_CONSTANT(TARGET_OPENCL_FP16);
  SAKER_CONSTANT(TARGET_MYRIAD);
  SAKER_CONSTANT(TARGET_VULKAN);
  SAKER_CONSTANT(TARGET_FPGA);
  SAKER_CONSTANT(TARGET_CUDA);
  SAKER_CONSTANT(TARGET_CUDA_FP16);
  SAKER_CONSTANT(TARGET_HDDL);
  SAKER_CONSTANT(TARGET_NPU);
  SAKER_CONSTANT(TARGET_CPU_FP16);
  SAKER_CONSTANT(LAYOUT_UNKNOWN);
  SAKER_CONSTANT(LAYOUT_ND);
  SAKER_CONSTANT(LAYOUT_NCHW);
  SAKER_CONSTANT(LAYOUT_NCDHW);
  SAKER_CONSTANT(LAYOUT_NHWC);
  SAKER_CONSTANT(LAYOUT_NDHWC);
  SAKER_CONSTANT(LAYOUT_PLANAR);
  SAKER_CONSTANT(PMODE_NULL);
  SAKER_CONSTANT(PMODE_CROP_CENTER);
  SAKER_CONSTANT(PMODE_LETTERBOX);
  SAKER_CONSTANT(PMODE_LETTERBOX_TOP_LEFT);
#undef SAKER_CONSTANT
}

template <class Enum>
void bindAsInt(nb::class_<Image2BlobParams>& params, const char* name,
               Enum Image2BlobParams::*member) {
  params.def_prop_rw(
      name, [member](const Image2BlobParams& self) { return static_cast<int>(self.*member); },
      [member](Image2BlobParams& self, int value) { self.*member = static_cast<Enum>(value); });
}

void bindBlobParams(nb::module_& module) {
  nb::class_<Image2BlobParams> params(module, "Image2BlobParams");
  params
      .def(
          "__init__",
          [](Image2BlobParams* self, const cv::Scalar& scale, const cv::Size& size,
             const cv::Scalar& mean, Truth swapRB, int depth, int layout, int mode,
             const cv::Scalar& border) {
            new (self) Image2BlobParams(scale, size, mean, swapRB, depth, dnn::DataLayout(layout),
                                        dnn::ImagePaddingMode(mode), border);
          },
          "scalefactor"_a = cv::Scalar::all(1), "size"_a = nb::none(), "mean"_a = nb::none(),
          "swapRB"_a = false, "ddepth"_a = CV_32F,
          "datalayout"_a = static_cast<int>(dnn::DNN_LAYOUT_NCHW), "mode"_a = 0,
          "borderValue"_a = nb::none())
      .def_rw("scalefactor", &Image2BlobParams::scalefactor)
      .def_rw("size", &Image2BlobParams::size)
      .def_rw("mean", &Image2BlobParams::mean)
      .def_rw("swapRB", &Image2BlobParams::swapRB)
      .def_rw("ddepth", &Image2BlobParams::ddepth)
      .def_rw("borderValue", &Image2BlobParams::borderValue)
      .def("blobRectToImageRect", &Image2BlobParams::blobRectToImageRect, "rBlob"_a, "size"_a)
      .def(
          "blobRectsToImageRects",
          [](const Image2BlobParams& self, std::vector<cv::Rect> boxes, const cv::Size& size) {
            self.blobRectsToImageRects(boxes, boxes, size);
            return Sequence{boxes};
          },
          "rBlob"_a, "size"_a);
  bindAsInt(params, "datalayout", &Image2BlobParams::datalayout);
  bindAsInt(params, "paddingmode", &Image2BlobParams::paddingmode);
}

void bindBlobs(nb::module_& module) {
  const auto define = [&](const char* name, const char* first, auto function) {
    module.def(name, function, nb::arg(first), "scalefactor"_a = 1.0, "size"_a = nb::none(),
               "mean"_a = nb::none(), "swapRB"_a = false, "crop"_a = false, "ddepth"_a = CV_32F,
               WithoutGil());
  };
  define("blobFromImage", "image",
         [](const HostArray& image, double scale, const cv::Size& size, const cv::Scalar& mean,
            Truth swapRB, Truth crop, int depth) {
           return dnn::blobFromImage(imageOver(image), scale, size, mean, swapRB, crop, depth);
         });
  define("blobFromImages", "images",
         [](const std::vector<HostArray>& images, double scale, const cv::Size& size,
            const cv::Scalar& mean, Truth swapRB, Truth crop, int depth) {
           return dnn::blobFromImages(imagesOver(images), scale, size, mean, swapRB, crop, depth);
         });
  module.def(
      "blobFromImageWithParams",
      [](const HostArray& image, const std::optional<Image2BlobParams>& params) {
        return dnn::blobFromImageWithParams(imageOver(image), params.value_or(Image2BlobParams()));
      },
      "image"_a, "param"_a = nb::none(), WithoutGil());
  module.def(
      "blobFromImagesWithParams",
      [](const std::vector<HostArray>& images, const std::optional<Image2BlobParams>& params) {
        return dnn::blobFromImagesWithParams(imagesOver(images),
                                             params.value_or(Image2BlobParams()));
      },
      "images"_a, "param"_a = nb::none(), WithoutGil());
  module.def(
      "imagesFromBlob",
      [](const HostArray& blob) {
        Sequence<cv::Mat> images;
        dnn::imagesFromBlob(blobOver(blob), images.items);
        return images;
      },
      "blob_"_a, WithoutGil());
}

// saker/dnn.py makes these arrays, which is faster than reading a list item by item.
template <class T>
using Column = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <class T>
using Boxes = nb::ndarray<const T, nb::shape<-1, 4>, nb::c_contig, nb::device::cpu>;

template <class T>
std::vector<T> vectorOf(const Column<T>& column) {
  return {column.data(), column.data() + column.size()};
}

template <class T>
std::vector<cv::Rect_<T>> vectorOf(const Boxes<T>& boxes) {
  std::vector<cv::Rect_<T>> result;
  result.reserve(boxes.shape(0));
  for (size_t i = 0; i < boxes.shape(0); ++i) {
    result.emplace_back(boxes(i, 0), boxes(i, 1), boxes(i, 2), boxes(i, 3));
  }
  return result;
}

void bindSuppression(nb::module_& module) {
  module.def(
      "_suppress",
      [](const Boxes<double>& boxes, const Column<float>& scores,
         const std::optional<Column<int>>& classes, float least, float overlap, float eta,
         int most) {
        Sequence<int> kept;
        if (classes) {
          dnn::NMSBoxesBatched(vectorOf(boxes), vectorOf(scores), vectorOf(*classes), least,
                               overlap, kept.items, eta, most);
        } else {
          dnn::NMSBoxes(vectorOf(boxes), vectorOf(scores), least, overlap, kept.items, eta, most);
        }
        return kept;
      },
      "boxes"_a, "scores"_a, "classes"_a.none(), "score_threshold"_a, "nms_threshold"_a, "eta"_a,
      "top_k"_a, WithoutGil());
  module.def(
      "NMSBoxesRotated",
      [](const std::vector<cv::RotatedRect>& boxes, const std::vector<float>& scores, float least,
         float overlap, float eta, int most) {
        Sequence<int> kept;
        dnn::NMSBoxes(boxes, scores, least, overlap, kept.items, eta, most);
        return kept;
      },
      "bboxes"_a, "scores"_a, "score_threshold"_a, "nms_threshold"_a, "eta"_a = 1.0, "top_k"_a = 0,
      WithoutGil());
  module.def(
      "softNMSBoxes",
      [](const std::vector<cv::Rect>& boxes, const std::vector<float>& scores, float least,
         float overlap, size_t most, float sigma, int method) {
        std::pair<Sequence<float>, Sequence<int>> kept;
        dnn::softNMSBoxes(boxes, scores, kept.first.items, least, overlap, kept.second.items, most,
                          sigma, dnn::SoftNMSMethod(method));
        return kept;
      },
      "bboxes"_a, "scores"_a, "score_threshold"_a, "nms_threshold"_a, "top_k"_a = 0,
      "sigma"_a = 0.5, "method"_a = static_cast<int>(dnn::SoftNMSMethod::SOFTNMS_GAUSSIAN),
      WithoutGil());
}

}  // namespace

void bindDnnFunctions(nb::module_& module) {
  bindConstants(module);
  bindBlobParams(module);
  bindBlobs(module);
  bindSuppression(module);
  module.def(
      "getAvailableTargets",
      [](int backend) {
        const std::vector<dnn::Target> targets = dnn::getAvailableTargets(dnn::Backend(backend));
        return Sequence<int>{{targets.begin(), targets.end()}};
      },
      "be"_a, WithoutGil());
  module.def(
      "readTensorFromONNX", [](const Path& path) { return dnn::readTensorFromONNX(path); },
      "path"_a, WithoutGil());
}

}  // namespace saker::python
