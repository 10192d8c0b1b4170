// Macros that register custom layers. A class needs `static cv::Ptr<Layer> create(LayerParams&)`,
// or for the static form a constructor from LayerParams.
#pragma once

#include "saker/dnn/layer.hpp"

namespace saker::dnn {

/// Registers a type for as long as it lives.
class ScopedLayerRegistration {
 public:
  ScopedLayerRegistration(cv::String type, LayerFactory::Constructor constructor)
      : type_(std::move(type)) {
    LayerFactory::registerLayer(type_, constructor);
  }
  ScopedLayerRegistration(const ScopedLayerRegistration&) = delete;
  ScopedLayerRegistration& operator=(const ScopedLayerRegistration&) = delete;
  ~ScopedLayerRegistration() { LayerFactory::unregisterLayer(type_); }

 private:
  cv::String type_;
};

template <class LayerClass>
cv::Ptr<Layer> createLayer(LayerParams& params) {
  return cv::Ptr<Layer>(LayerClass::create(params));
}

template <class LayerClass>
cv::Ptr<Layer> constructLayer(LayerParams& params) {
  return cv::Ptr<LayerClass>(std::make_shared<LayerClass>(params));
}

}  // namespace saker::dnn

// A program that has included OpenCV's macros keeps them, and registers through LayerFactory.
#ifndef CV_DNN_REGISTER_LAYER_FUNC
/// Statements. Each ends with its own semicolon, as OpenCV's do.
#define CV_DNN_REGISTER_LAYER_FUNC(type, constructor) \
  ::saker::dnn::LayerFactory::registerLayer(#type, constructor);
#define CV_DNN_REGISTER_LAYER_CLASS(type, LayerClass) \
  CV_DNN_REGISTER_LAYER_FUNC(type, ::saker::dnn::createLayer<LayerClass>)
/// Declarations, outside any function.
#define CV_DNN_REGISTER_LAYER_FUNC_STATIC(type, constructor) \
  static const ::saker::dnn::ScopedLayerRegistration sakerRegistrationOf##type(#type, constructor);
#define CV_DNN_REGISTER_LAYER_CLASS_STATIC(type, LayerClass) \
  CV_DNN_REGISTER_LAYER_FUNC_STATIC(type, ::saker::dnn::constructLayer<LayerClass>)
#endif
