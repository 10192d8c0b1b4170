// A user's Layer as the graph sees it.
#pragma once

#include <mutex>

#include "graph/custom_layer.hpp"
#include "saker/dnn/layer.hpp"

namespace saker::dnn {

class HostedLayer final : public CustomLayer {
 public:
  HostedLayer(LayerDefinition definition, LayerFactory::Constructor constructor);

  // Every custom layer of this library's graphs is one.
  static HostedLayer& of(CustomLayer& layer) { return static_cast<HostedLayer&>(layer); }

  const cv::Ptr<Layer>& instance() const { return instance_; }
  // In the instance, and in what an engine file stores.
  void setBlob(size_t index, const cv::Mat& blob);
  int64_t operationsFor(const std::vector<MatShape>& inputs,
                        const std::vector<MatShape>& outputs) const;

  LayerDefinition definition() const override;
  GpuUse gpuUse() const override;
  Shapes shapesFor(const Use& use) const override;
  std::vector<Shape> likelyOutputs(const Graph& graph, const Values& inputs,
                                   int64_t outputsRead) const override;
  void prepare(const Use& use) override;
  void run(std::span<const HostTensor> inputs, std::span<const HostTensor> outputs,
           int64_t outputsRead) override;
  void queue(const GpuCall& call, int64_t outputsRead) override;

 private:
  struct Answer {
    Shapes shapes;
    bool inPlace = false;
  };

  // These two need the lock.
  Answer ask(const Use& use) const;
  void finalizeFor(const Use& use);

  mutable std::mutex mutex_;
  LayerDefinition definition_;
  cv::Ptr<Layer> instance_;
  std::optional<Use> finalizedFor_;
  bool inPlace_ = false;
  std::vector<cv::Mat> internals_;
};

}  // namespace saker::dnn
