// Appends the head, and finds out whether the result takes a batch.
#include "programs.hpp"

#include "batching.hpp"
#include "vision/image_input.hpp"

namespace saker::tasks {

std::unique_ptr<Program> Programs::make(std::shared_ptr<const Graph> graph) const {
  auto program = std::make_unique<Program>();
  for (const GraphPort& output : graph->outputs) program->outputs.push_back(output.name);
  program->engine = std::make_shared<EngineImpl>(graph, *engine_.impl);
  program->graph = std::move(graph);
  return program;
}

Graph Programs::withHead(bool keepsAnyScore) const {
  Graph graph = *engine_.model.graph;
  if (keepsAnyScore) setup_.decoder->keepAnyScore(graph);
  Builder build(graph);
  build.beginLayer("saker/decoding", toString(*setup_.settings.options.task));
  graph.outputs.clear();
  for (const ValueId value : setup_.decoder->appendHead(build)) {
    const std::string name = text("saker/result ", graph.outputs.size());
    build.nameTensor(name, value);
    build.addOutput(name);
  }
  return graph;
}

const Program& Programs::usual() {
  if (!usual_) usual_ = make(std::make_shared<const Graph>(withHead(false)));
  return *usual_;
}

// That a model declares an open batch is no proof: an export's loop over its images is unrolled.
const Program* Programs::batched() {
  if (batched_) return *batched_;
  const Program& single = usual();
  const cv::Size size = *setup_.settings.options.size;
  const auto sizedFor = [&](int64_t images) {
    return sizedGraph(*single.graph, keyFor(single, images, size).inputs, single.outputs, size);
  };
  try {
    // The compiler could not tell from the rewritten graph that the export's constants misfit.
    const cv::Size declared = setup_.port.declaredSize;
    if (!declared.empty() && size != declared) single.engine->plan(keyFor(single, 1, size));
    const Graph sized = sizedFor(1);
    Graph graph = forAnyBatch(*single.graph, sized, setup_.port.inputs.size());
    const Settings& settings = setup_.settings;
    const bool followsImages =
        settings.sizeIsOpen && (settings.options.fit == Fit::Cover || settings.sizeMultiple > 0);
    if (!followsImages) {
      rewritten_ = make(std::make_shared<const Graph>(std::move(graph)));
      return batched_.emplace(rewritten_.get());
    }
    require(setup_.port.batchIsOpen, "its size is open, but not its batch");
    const Graph ofTwo = sizedFor(2);
    for (size_t i = 0; i < single.outputs.size(); ++i) {
      Shape expected = shapeOfOutput(sized, i);
      expected[0] *= 2;
      require(shapeOfOutput(ofTwo, i) == expected, "its outputs do not follow the batch");
    }
    return batched_.emplace(&single);
  } catch (const cv::Exception& error) {
    logInfo(text("the model takes one image at a time: ", error.what()));
    return batched_.emplace(nullptr);
  }
}

int64_t Programs::imagesAtOnce(int64_t wanted) {
  if (setup_.port.images > 1) return std::min(wanted, setup_.port.images);
  wanted =
      std::min({wanted, int64_t{setup_.settings.options.maxBatch}, setup_.decoder->mostImages()});
  const std::lock_guard lock(mutex_);
  return wanted > 1 && batched() != nullptr ? wanted : 1;
}

const Program& Programs::programFor(int64_t images, float leastScore) {
  const std::lock_guard lock(mutex_);
  if (images > setup_.port.images) return *batched();
  if (leastScore >= setup_.decoder->leastScore()) return usual();
  if (!anyScore_) anyScore_ = make(std::make_shared<const Graph>(withHead(true)));
  return *anyScore_;
}

// The model's options name its inputs and layers, and masks are float32 in any precision.
const Program& Programs::forMasks() {
  const std::lock_guard lock(mutex_);
  if (masks_) return *masks_;
  EngineSetup setup = engine_.impl->setup();
  setup.options = {};
  setup.tuning = nullptr;
  masks_ = std::make_unique<Program>();
  masks_->engine = std::make_shared<EngineImpl>(makeMaskGraph(), std::move(setup));
  return *masks_;
}

PlanKey Programs::keyFor(const Program& program, int64_t images, cv::Size blob) const {
  PlanKey key{setup_.port.specsFor(images, blob), program.outputs};
  const GraphPort& last = program.graph->inputs.back();
  if (program.graph->inputs.size() > key.inputs.size())
    key.inputs.emplace_back(InputSpec{DType::Float32, *last.declaredShape});
  return key;
}

}  // namespace saker::tasks
