// Between the public forms of parameters, blobs and shapes, and the graph's.
#pragma once

#include "graph/custom_layer.hpp"
#include "saker/dnn/layer.hpp"

namespace saker::dnn {

// A scalar becomes [1].
MatShape matShapeOf(const Shape& shape);
std::vector<MatShape> matShapesOf(const std::vector<Shape>& shapes);
// Fails on a negative size.
Shape knownShapeOf(const MatShape& shape);

// These copy. An empty Mat stands for an undefined tensor. Types that a Mat lacks become CV_32S,
// and halves CV_32F.
HostTensor blobOf(const cv::Mat& mat);
cv::Mat matOfBlob(const HostTensor& blob);
LayerDefinition definitionOf(const LayerParams& params);
LayerParams paramsOf(const LayerDefinition& definition);

// Whether matOfBlob(blob) would give this Mat.
bool holdsBlob(const cv::Mat& mat, const HostTensor& blob);

}  // namespace saker::dnn
