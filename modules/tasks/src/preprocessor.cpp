// Preprocessor: the blob that a Predictor would make, on the CPU.
#include "cpu/cpu.hpp"
#include "images/blob_maker.hpp"
#include "inference/access.hpp"
#include "runtime/images.hpp"
#include "setup.hpp"

namespace saker {

struct Preprocessor::State : tasks::Setup {
  using Setup::Setup;
};

Preprocessor::Preprocessor(const Engine& engine, const PredictorOptions& options) {
  EngineState& state = internal::Access::stateOf(engine);
  const EngineState::Call call(state);
  state_ = std::make_shared<const State>(state, options, /*needsDecoder=*/false);
}

std::vector<Tensor> Preprocessor::operator()(const Image& image) const {
  const auto& [port, settings, decoder] = static_cast<const tasks::Setup&>(*state_);
  const cv::Size own = image.size();
  const tasks::PlacedImage placed{&image, settings.options.size
                                              ? tasks::place(own, settings)
                                              : tasks::Placement{own, own, {{}, own}}};
  const Array staged = tasks::stageImages({&placed, 1}, port, settings, nullptr, [](size_t bytes) {
    return HostTensor(DType::UInt8, {static_cast<int64_t>(bytes)}).storage();
  });
  const Images::Image& source = staged.images->batch[0];
  const cv::Size size = placed.placement.blob;
  const HostTensor blob(port.type, port.shapeFor(port.images, size));
  std::vector<BlobImage> copies(
      port.images, {source.recipe, static_cast<const char*>(staged.memory.get()) + source.offset});
  for (size_t i = 0; i < copies.size(); ++i)
    copies[i].blob = static_cast<char*>(blob.data()) + i * blob.bytes() / copies.size();
  cpu::createBackend()->newStream()->makeBlob(copies);
  std::vector<Tensor> inputs;
  inputs.reserve(port.inputs.size());
  for (size_t i = 0; i < port.inputs.size(); ++i) {
    inputs.push_back(internal::Access::makeTensor(
        Array::of(i == port.index ? blob : port.valuesOf(i, port.images, size))));
  }
  return inputs;
}

}  // namespace saker
