// cv::dnn's layer types in terms of ops. They descend from Caffe's, whose builders they share.
#pragma once

#include "caffe/layers.hpp"

namespace saker::opencv {

using caffe::Layer;
using caffe::LayerKind;
using caffe::LayerKinds;

// Null for a type that is not built in.
const LayerKind* findBuiltInKind(std::string_view type);

// Caffe's layer of that type, with these settings.
Values asInCaffe(std::string_view type, const Layer& layer);

// For the types that cv::dnn and Caffe agree on. The name is that of the layer being built.
Values sameAsInCaffe(const Layer& layer);

// A copy of the layer with one setting replaced.
Layer with(Layer layer, const std::string& key, double value);

// cv::dnn takes most words in either case.
std::string upperCaseWord(const Layer& layer, std::string_view key,
                          std::optional<std::string_view> fallback = {});

// Input `index`, or where the inputs run out, the blobs in order. kNoValue past those.
ValueId inputOrBlob(const Layer& layer, size_t index);

// One for each file of this folder.
LayerKinds elementwiseLayers();
LayerKinds shapeLayers();
LayerKinds spatialLayers();
LayerKinds weightedLayers();

}  // namespace saker::opencv
