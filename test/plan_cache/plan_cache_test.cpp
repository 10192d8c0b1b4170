// What an engine asks of its backend, seen through one that keeps notes.
#include <gmock/gmock.h>

#include <future>

#include "cpu/cpu.hpp"
#include "graph/ops/reduction.hpp"
#include "runtime/context_impl.hpp"
#include "runtime/tuning_record.hpp"

namespace saker {
namespace {

class WatchedBackend final : public Backend {
 public:
  Memory allocate(size_t bytes) override {
    if (bytesInUse() + bytes > limit) {
      ++shortages_;
      fail("no room for ", bytes, " bytes");
    }
    return cpu_->allocate(bytes);
  }
  int64_t shortages() const override { return shortages_; }
  Memory allocateHost(size_t bytes) override { return cpu_->allocateHost(bytes); }
  size_t bytesInUse() const override { return cpu_->bytesInUse(); }
  std::unique_ptr<Stream> newStream() override { return cpu_->newStream(); }
  DeviceFacts facts(Precision precision) const override { return cpu_->facts(precision); }

  std::vector<std::shared_ptr<const Primitive>> prepare(
      std::span<const Step* const> steps, WeightStore& weights,
      const std::function<std::string(size_t)>& describe, const PrepareOptions& options) override {
    const int64_t rows = steps[0]->inputs[0].layout.shape[0];
    onPrepare(rows);
    auto prepared = cpu_->prepare(steps, weights, describe, options);
    requests.emplace_back(rows, options.effort);
    primitives[rows] = prepared[0];
    return prepared;
  }

  size_t limit = SIZE_MAX;
  std::function<void(int64_t rows)> onPrepare = [](int64_t) {};
  std::vector<std::pair<int64_t, Effort>> requests;
  std::map<int64_t, std::weak_ptr<const Primitive>> primitives;  // by rows

 private:
  std::shared_ptr<Backend> cpu_ = cpu::createBackend();
  int64_t shortages_ = 0;
};

class Plans : public testing::Test {
 protected:
  std::shared_ptr<EngineImpl> makeEngine(size_t mostPlans, CompileOptions options = {}) const {
    auto graph = std::make_shared<Graph>();
    const ValueId input = graph->addValue({DType::Float32, Shape{kUnknown, 4}});
    const ValueId output = graph->addValue({DType::Float32, Shape{kUnknown, 4}});
    graph->nodes = {{ops::Softmax{}, {input}, {output}}};
    graph->inputs = {{"x", input}};
    graph->outputs = {{"y", output}};
    return std::make_shared<EngineImpl>(graph, EngineSetup{.options = std::move(options),
                                                           .evaluate = cpu::evaluate,
                                                           .cpuTarget = &cpu::target(),
                                                           .cpu = backend_,
                                                           .mostPlans = mostPlans});
  }

  static void run(ContextImpl& session, int64_t rows) {
    const Array input = Array::of(HostTensor::zeros(DType::Float32, {rows, 4}));
    std::vector<Array> outputs;
    session.run({&input, 1}, {"y"}, Device::Cpu, outputs);
    EXPECT_FLOAT_EQ(static_cast<const float*>(outputs[0].memory.get())[rows * 4 - 1], 0.25F);
  }

  std::shared_ptr<WatchedBackend> backend_ = std::make_shared<WatchedBackend>();
};

TEST_F(Plans, AnEvictedOneIsFreedAlthoughAnIdleSessionOnceRanIt) {
  const auto engine = makeEngine(2);
  ContextImpl idle(engine);
  ContextImpl busy(engine);
  for (const int rows : {1, 1, 2}) run(idle, rows);
  EXPECT_FALSE(backend_->primitives[1].expired());
  run(busy, 3);
  EXPECT_TRUE(backend_->primitives[1].expired());
  EXPECT_FALSE(backend_->primitives[2].expired());
}

TEST_F(Plans, BuildingOneHoldsUpNoOtherThread) {
  const auto engine = makeEngine(8);
  ContextImpl session(engine);
  for (const int rows : {1, 2}) run(session, rows);
  std::promise<void> building;
  std::promise<void> served;
  backend_->onPrepare = [&](int64_t rows) {
    if (rows != 9) return;
    building.set_value();
    EXPECT_EQ(served.get_future().wait_for(std::chrono::seconds(30)), std::future_status::ready);
  };
  const auto slow = std::async(std::launch::async, [&] {
    ContextImpl own(engine);
    run(own, 9);
  });
  building.get_future().wait();
  for (const int rows : {1, 2, 3}) run(session, rows);
  served.set_value();
}

TEST_F(Plans, OneThatFailsToBuildIsTriedAgain) {
  ContextImpl session(makeEngine(1));
  backend_->onPrepare = [](int64_t) { fail("out of memory"); };
  EXPECT_ANY_THROW(run(session, 1));
  backend_->onPrepare = [](int64_t) {};
  run(session, 1);
}

TEST_F(Plans, AreEvictedWhenMemoryRunsOut) {
  const auto engine = makeEngine(8);
  ContextImpl session(engine);
  for (const int rows : {1024, 2048}) run(session, rows);
  backend_->limit = backend_->bytesInUse() * 3 / 2;  // twice the size fits only by itself
  run(session, 4096);
  EXPECT_EQ(backend_->shortages(), 1);
  EXPECT_EQ(engine->counters().plansHeld, 1);
  EXPECT_TRUE(backend_->primitives[1024].expired());

  EXPECT_THAT([&] { run(session, 16384); },
              testing::ThrowsMessage<std::exception>(testing::HasSubstr(
                  "no room for 262144 bytes; evicting the cached plans did not help")));
  EXPECT_EQ(backend_->bytesInUse(), 0);
  run(session, 1024);
}

TEST_F(Plans, OnlyTheOptimumOfARangeIsTunedAndOnlyOnce) {
  ContextImpl session(makeEngine(1, {.shapeRanges = {{"x", {{1, 4}, {4, 4}, {9, 4}}}}}));
  for (const int rows : {6, 4, 9, 2, 4}) run(session, rows);
  using enum Effort;
  const decltype(backend_->requests) expected{{4, Tune},  {9, Anticipate}, {1, Anticipate},
                                              {6, Reuse}, {9, Reuse},      {2, Reuse}};
  EXPECT_EQ(backend_->requests, expected);
}

TEST_F(Plans, WithNoRangeTheFirstShapeIsTunedAndThoseThatArePrepared) {
  ContextImpl context(makeEngine(8));
  for (const int rows : {6, 4, 6}) run(context, rows);
  context.prepare({{InputSpec{DType::Float32, {9, 4}}}, {"y"}});
  run(context, 9);
  using enum Effort;
  const decltype(backend_->requests) expected{{6, Tune}, {4, Reuse}, {9, Tune}};
  EXPECT_EQ(backend_->requests, expected);
}

TEST_F(Plans, TheirNumberLevelsOffAtTheLimitOfBytes) {
  const auto engine = makeEngine(kUsualMostPlans);
  EngineSetup setup = engine->setup();
  setup.planCacheBytes = size_t{1} << 20;
  const auto bounded =
      std::make_shared<EngineImpl>(std::make_shared<Graph>(engine->graph()), setup);
  ContextImpl context(bounded);
  for (int rows = 1; rows <= 100; ++rows) run(context, rows);
  const size_t held = bounded->counters().plansHeld;
  for (int rows = 101; rows <= 200; ++rows) run(context, rows);
  EXPECT_GT(held, 16);
  EXPECT_LT(held, 100);
  EXPECT_EQ(bounded->counters().plansHeld, held);
}

TEST(TuningRecord, ReadsItsOwnBytesAndPassesOverAnyOthers) {
  TuningRecord written;
  written.store("a key\nof two lines", {"cudnn fused 0", "mma_16x32"});
  written.store("another", {"copy"});
  TuningRecord read;
  read.read("no entry\n\t\t\n\n" + written.bytes() + "0123456789abcdef");
  EXPECT_THAT(read.find("a key\nof two lines"), testing::ElementsAre("cudnn fused 0", "mma_16x32"));
  EXPECT_TRUE(read.find("a key").empty());
  EXPECT_EQ(read.bytes(), written.bytes());
}

}  // namespace
}  // namespace saker
