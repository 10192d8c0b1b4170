// Predictor: puts images into batches, and runs each in a context from a pool.
#include <algorithm>
#include <bit>
#include <filesystem>

#include "images/blob_maker.hpp"
#include "inference/access.hpp"
#include "inference/descriptions.hpp"
#include "programs.hpp"

namespace saker {
namespace tasks {
namespace {

// The contexts and the memory of one caller.
class Worker {
 public:
  Worker(const EngineState& engine, const Setup& setup, Programs& programs)
      : engine_(engine), setup_(setup), programs_(programs) {}

  // The images have blobs of one size. Those without a prediction only fill a fixed batch.
  void run(std::span<const PlacedImage> batch, std::span<Prediction* const> predictions,
           const Thresholds& thresholds) {
    const int64_t images = std::ssize(batch);
    const Decoder& decoder = *setup_.decoder;
    const Program& program = programs_.programFor(images, *thresholds.score);
    Lane& lane = laneOf(program);
    // Smaller batches borrow the kernels of larger ones, as streams that end should cost no pause.
    if (int64_t tuned = program.tunedImages;
        images >= 2 * tuned && program.tunedImages.compare_exchange_strong(tuned, images) &&
        tuned > 0) {
      lane.context.prepare(programs_.keyFor(program, images, batch[0].placement.blob));
    }
    setInputs(lane, batch, thresholds);
    const Device where = decoder.hasMaskMaps() ? engine_.device : Device::Cpu;
    lane.context.run(lane.inputs, program.outputs, where, lane.outputs);
    const std::span<const Array> fetched =
        where == Device::Cpu ? lane.outputs : fetchAllButMaps(lane);

    masks_.clear();
    for (size_t i = 0; i < predictions.size(); ++i) {
      decoder.read(
          {fetched, images, static_cast<int64_t>(i), batch[i].placement, thresholds, masks_},
          *predictions[i]);
    }
    if (decoder.hasMaskMaps()) masks_.draw(laneOf(programs_.forMasks()).context, fetched.back());
  }

 private:
  struct Lane {
    explicit Lane(std::shared_ptr<EngineImpl> engine) : context(std::move(engine)) {}
    ContextImpl context;
    std::vector<Array> inputs;
    std::vector<Array> outputs;
    std::vector<Array> fetched;
    std::vector<Array> room;  // that those lie in, and the pixels
  };

  Lane& laneOf(const Program& program) {
    return lanes_.try_emplace(&program, program.engine).first->second;
  }

  // Host memory that the GPU copies at full speed. It is rounded up, and so seldom grows.
  static const Memory& roomFor(Lane& lane, size_t use, size_t bytes) {
    if (lane.room.size() <= use) lane.room.resize(use + 1);
    Array& room = lane.room[use];
    if (!room.memory || room.bytes() < bytes) {
      room = lane.context.allocate(DType::UInt8, {static_cast<int64_t>(std::bit_ceil(bytes))},
                                   Device::Cpu);
    }
    return room.memory;
  }

  void setInputs(Lane& lane, std::span<const PlacedImage> batch,
                 const Thresholds& thresholds) const {
    const ImagePort& port = setup_.port;
    const cv::Size blob = batch[0].placement.blob;
    const auto stage = [&](size_t bytes) { return roomFor(lane, 0, bytes); };
    lane.inputs.clear();
    for (size_t i = 0; i < port.inputs.size(); ++i) {
      lane.inputs.push_back(i == port.index ? stageImages(batch, port, setup_.settings,
                                                          engine_.impl->setup().gpu.get(), stage)
                                            : Array::of(port.valuesOf(i, std::ssize(batch), blob)));
    }
    const std::vector<float> parameters = setup_.decoder->parameters(blob, thresholds);
    if (parameters.empty()) return;
    const Memory& memory = roomFor(lane, 1, std::span(parameters).size_bytes());
    std::ranges::copy(parameters, static_cast<float*>(memory.get()));
    lane.inputs.push_back({DType::Float32, {std::ssize(parameters)}, Device::Cpu, memory});
  }

  static const std::vector<Array>& fetchAllButMaps(Lane& lane) {
    lane.fetched = lane.outputs;
    for (size_t i = 0; i + 1 < lane.outputs.size(); ++i) {
      const Array& output = lane.outputs[i];
      lane.fetched[i] = {output.type, output.shape, Device::Cpu,
                         roomFor(lane, 2 + i, output.bytes())};
      if (output.bytes() > 0) lane.context.copy(output, lane.fetched[i]);
    }
    return lane.fetched;
  }

  const EngineState& engine_;
  const Setup& setup_;
  Programs& programs_;
  std::map<const Program*, Lane> lanes_;
  MaskQueue masks_;
};

// A box whose mask has no pixel shows nothing.
void dropEmptyMasks(Prediction& prediction) {
  std::erase_if(prediction.objects, [](const Object& object) {
    const cv::Mat& bits = object.mask.bits;
    return std::all_of(bits.data, bits.data + bits.total(), [](uint8_t byte) { return byte == 0; });
  });
}

void nameObjects(const Settings& settings, Prediction& prediction) {
  const std::vector<std::string>& names = settings.options.classNames;
  if (names.empty()) return;
  for (Object& object : prediction.objects) {
    require(object.classId >= 0 && object.classId < std::ssize(names), settings.classNamesSource,
            " has ", names.size(), " names, but the model has found an object of class ",
            object.classId);
    object.name = names[object.classId];
  }
}

PredictorOptions withFolderOf(const std::string& model, PredictorOptions options) {
  if (options.configFolder.empty())
    options.configFolder = std::filesystem::absolute(model).parent_path();
  return options;
}

}  // namespace
}  // namespace tasks

class Predictor::State {
 public:
  State(const Engine& given, const PredictorOptions& options)
      : handle(given),
        engine(internal::Access::stateOf(given)),
        setup(engine, options, true),
        programs(engine, setup) {}

  std::vector<Prediction> predict(const std::vector<Image>& images, const Thresholds& thresholds) {
    std::vector<Prediction> predictions(images.size());
    std::map<std::pair<int, int>, std::vector<tasks::PlacedImage>> byBlobSize;
    for (size_t i = 0; i < images.size(); ++i) {
      predictions[i].imageSize = images[i].size();
      const tasks::Placement placement = tasks::place(images[i].size(), setup.settings);
      byBlobSize[{placement.blob.width, placement.blob.height}].push_back({&images[i], placement});
    }
    std::unique_ptr<tasks::Worker> worker = borrowWorker();
    for (const auto& [size, alike] : byBlobSize) {
      for (std::span rest = alike; !rest.empty();) {
        const size_t count = programs.imagesAtOnce(std::ssize(rest));
        std::vector batch(rest.begin(), rest.begin() + static_cast<ptrdiff_t>(count));
        std::vector<Prediction*> results(count);
        for (size_t i = 0; i < count; ++i)
          results[i] = &predictions[batch[i].image - images.data()];
        batch.resize(std::max<size_t>(count, setup.port.images), rest[0]);
        worker->run(batch, results, thresholds);
        rest = rest.subspan(count);
      }
    }
    giveBack(std::move(worker));
    for (Prediction& prediction : predictions) {
      if (setup.settings.options.task == Task::Segment) tasks::dropEmptyMasks(prediction);
      tasks::nameObjects(setup.settings, prediction);
    }
    return predictions;
  }

  const Engine handle;
  EngineState& engine;
  const tasks::Setup setup;
  tasks::Programs programs;

 private:
  // One whose call has failed is not given back.
  std::unique_ptr<tasks::Worker> borrowWorker() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<tasks::Worker>(engine, setup, programs);
    std::unique_ptr<tasks::Worker> worker = std::move(idle_.back());
    idle_.pop_back();
    return worker;
  }

  void giveBack(std::unique_ptr<tasks::Worker> worker) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(worker));
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<tasks::Worker>> idle_;
};

Predictor::Predictor(const std::string& model, const PredictorOptions& options,
                     const Options& engineOptions) {
  const Engine engine(model, engineOptions);
  *this = Predictor(engine, tasks::withFolderOf(model, options));
}

Predictor::Predictor(const Engine& engine, const PredictorOptions& options) {
  const EngineState::Call call(internal::Access::stateOf(engine));
  state_ = std::make_shared<State>(engine, options);
}

std::vector<Prediction> Predictor::operator()(const std::vector<Image>& images,
                                              const Thresholds& thresholds) const {
  const EngineState::Call call(state_->engine);
  tasks::checkThresholds(thresholds);
  const Thresholds& usual = options().thresholds;
  return state_->predict(
      images, {thresholds.score.value_or(*usual.score), thresholds.iou.value_or(*usual.iou)});
}

Prediction Predictor::predict(const Image& image, const Thresholds& thresholds) const {
  return std::move((*this)({image}, thresholds)[0]);
}

Task Predictor::task() const { return *options().task; }
const PredictorOptions& Predictor::options() const { return state_->setup.settings.options; }
const Engine& Predictor::engine() const { return state_->handle; }

PlanInfo Predictor::plan(cv::Size image, int count, std::optional<Device> device) const {
  const EngineState::Call call(state_->engine);
  require(!image.empty() && count >= 1, "expected at least one image of at least one pixel");
  const int64_t images = std::max(state_->programs.imagesAtOnce(count), state_->setup.port.images);
  const tasks::Program& program = state_->programs.programFor(images, *options().thresholds.score);
  const PlanKey key =
      state_->programs.keyFor(program, images, tasks::place(image, state_->setup.settings).blob);
  return describePlan(
      state_->engine.plan(program.graph, key, device.value_or(state_->engine.device)),
      *program.graph);
}

}  // namespace saker
