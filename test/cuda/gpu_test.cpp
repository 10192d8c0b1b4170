// The CUDA backend's streams, run-time kernels and tuner, on a GPU.
#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <latch>
#include <random>
#include <thread>

#include "build_terms.hpp"
#include "csl/check.hpp"
#include "graph/ops/movement.hpp"
#include "primitives/elementwise.hpp"
#include "stream.hpp"
#include "support/files.hpp"
#include "support/harness.hpp"
#include "tuner/parallel.hpp"
#include "tuner/rehearsal.hpp"
#include "tuner/scratch.hpp"
#include "tuner/tuner.hpp"

namespace saker::cuda {
namespace {

using enum ElementType;
using test::TemporaryFolder;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Bytes = std::vector<uint8_t>;

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    const std::string reason = test::whyUnavailable(test::configuration("cuda_fp32"));
    if (!reason.empty()) GTEST_SKIP() << reason;
    context = std::make_shared<Context>(BackendOptions{.cacheDir = cache.path()});
    stream = std::make_unique<CudaStream>(context);
  }

  Memory upload(const Bytes& bytes) {
    Memory memory = context->allocator().allocate(bytes.size());
    stream->copy(memory.get(), bytes.data(), bytes.size());
    stream->wait();
    return memory;
  }

  Bytes download(const Memory& memory, size_t size) {
    Bytes bytes(size);
    stream->copy(bytes.data(), memory.get(), size);
    stream->wait();
    return bytes;
  }

  TemporaryFolder cache;
  std::shared_ptr<Context> context;
  std::unique_ptr<CudaStream> stream;
};

TEST_F(Gpu, NamesADeviceThatIsNotThere) {
  EXPECT_THAT([] { Context({.deviceIndex = 4096}); },
              ThrowsMessage<std::exception>(HasSubstr("found 4096")));
}

TEST_F(Gpu, KeepsToTheMemoryLimitWhenThreadsAllocateAtOnce) {
  constexpr int kThreads = 8;
  constexpr size_t kBytes = size_t{3} << 20;
  setenv("SAKER_CUDA_MEMORY_LIMIT_MIB", "7", 1);
  const DeviceAllocator allocator(context->device());
  unsetenv("SAKER_CUDA_MEMORY_LIMIT_MIB");
  std::vector<Memory> blocks(kThreads);
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (Memory& block : blocks) {
    threads.emplace_back([&] {
      start.arrive_and_wait();
      try {
        block = allocator.allocate(kBytes);
      } catch (const std::exception& error) {
        EXPECT_THAT(error.what(), HasSubstr("its limit is"));
      }
    });
  }
  threads.clear();
  EXPECT_THAT(blocks, testing::Contains(testing::NotNull()).Times(2));
  EXPECT_EQ(allocator.bytesInUse(), 2 * kBytes);
}

TEST_F(Gpu, CountsTheShortagesOfParallelWorkAsItsCallers) {
  constexpr int kItems = 64;
  const auto askTooMuch = [&](size_t /*item*/) { context->allocator().allocate(size_t{1} << 50); };
  const int64_t earlier = memoryShortages();
  EXPECT_THAT([&] { forEachInParallel(*context, kItems, askTooMuch); },
              ThrowsMessage<std::exception>(HasSubstr("out of memory")));
  EXPECT_EQ(memoryShortages() - earlier, kItems);
}

TEST_F(Gpu, CountsMemoryThatOutlivesItsContext) {
  Memory first = context->allocator().allocate(1000);
  const Memory second = context->allocator().allocate(24);
  EXPECT_EQ(context->allocator().bytesInUse(), 1024U);
  first.reset();
  EXPECT_EQ(context->allocator().bytesInUse(), 24U);
  stream.reset();
  context.reset();
}

TEST_F(Gpu, ARecordingHoldsMarksAndCopiesAside) {
  constexpr size_t kSize = 1 << 20;
  const Memory source = upload(Bytes(kSize, 7));
  const Memory destination = upload(Bytes(kSize, 0));
  const auto start = stream->newEvent();
  const auto end = stream->newEvent();
  const auto recording = stream->capture(
      [&] { stream->copyAside(destination.get(), source.get(), kSize, start.get(), end.get()); });
  EXPECT_EQ(download(destination, kSize), Bytes(kSize, 0));
  stream->replay(*recording);
  EXPECT_EQ(download(destination, kSize), Bytes(kSize, 7));
  EXPECT_GT(end->millisecondsSince(*start), 0);
}

TEST_F(Gpu, ARecordingSurvivesMemoryComingAndGoing) {
  const Memory source = upload({1, 2});
  const Memory destination = upload({0, 0});
  Memory freedHere = upload({0});
  const auto recording = stream->capture([&] {
    stream->copy(destination.get(), source.get(), 2);
    freedHere.reset();
    std::thread([&] {
      context->allocator().allocate(1 << 22);
      context->allocator().allocatePinned(1 << 22);
    }).join();
  });
  stream->replay(*recording);
  EXPECT_EQ(download(destination, 2), Bytes({1, 2}));
}

TEST_F(Gpu, AStreamWorksAfterARecordingFails) {
  const Memory memory = upload({5});
  EXPECT_THAT([&] { stream->capture([] { fail("halfway"); }); },
              ThrowsMessage<std::exception>(HasSubstr("halfway")));
  EXPECT_EQ(download(memory, 1), Bytes({5}));
}

// A view inside a block of random bytes. They are small, so that no float is a NaN.
struct Sample {
  Placement placement;
  size_t first = 0;
  Bytes bytes;
};

Sample randomSample(std::mt19937& random, DType type, const Shape& shape, bool isInput) {
  const auto oneIn = [&](unsigned count) { return random() % count == 0; };
  Ints order = identityPermutation(rankOf(shape));
  if (oneIn(2)) std::ranges::shuffle(order, random);
  Shape withGaps = shape;
  if (oneIn(3)) withGaps[random() % shape.size()] += oneIn(2) ? 8 : 1;
  Layout layout = Layout::packed(type, withGaps, order);
  Bytes bytes(layout.packedBytes() + 256);
  for (uint8_t& byte : bytes) byte = random() % (type == Bool ? 2 : 0x50);
  layout.shape = shape;
  size_t offset = oneIn(4) ? random() % 9 : 0;
  const size_t axis = random() % shape.size();
  if (isInput && oneIn(5)) {
    offset += (shape[axis] - 1) * layout.strides[axis];
    layout.strides[axis] *= -1;
  } else if (isInput && oneIn(4)) {
    layout.strides[axis] = 0;
  }
  const size_t first = offset * sizeOf(type);
  return {{layout, size_t{1} << std::countr_zero(first | kBufferAlignment)}, first, bytes};
}

Shape randomShape(std::mt19937& random) {
  constexpr int64_t kSizes[] = {1, 3, 8, 16, 33, 40, 64, 100};
  Shape shape(2 + random() % 3);
  do {
    for (int64_t& size : shape) size = kSizes[random() % std::size(kSizes)];
  } while (elementCount(shape) > 200000);
  return shape;
}

TEST_F(Gpu, CopiesAgreeWithTheHostForAnyLayoutsAndTypes) {
  std::mt19937 random(1);
  const auto randomType = [&] { return static_cast<DType>(random() % (int(BFloat16) + 1)); };
  for (int trial = 0; trial < 24; ++trial) {
    const DType from = randomType();
    const DType to = trial % 3 == 0 ? from : randomType();
    const Shape shape = randomShape(random);
    const Sample source = randomSample(random, from, shape, true);
    Sample destination = randomSample(random, to, shape, false);
    const size_t pairs = trial % 4 == 0 ? 9 : 1;

    const Memory input = upload(source.bytes);
    std::vector<Memory> blocks(pairs);
    std::vector<void*> outputs;
    for (Memory& block : blocks) {
      block = upload(destination.bytes);
      outputs.push_back(static_cast<uint8_t*>(block.get()) + destination.first);
    }
    const std::vector<const void*> inputs(pairs, static_cast<uint8_t*>(input.get()) + source.first);
    copyKernel(*context, {pairs, source.placement}, {pairs, destination.placement})
        .run({inputs, outputs}, stream->get());

    copyElements(&source.bytes[source.first], source.placement.layout,
                 &destination.bytes[destination.first], destination.placement.layout);
    for (const Memory& block : blocks) {
      ASSERT_TRUE(download(block, destination.bytes.size()) == destination.bytes)
          << text("trial ", trial, ": ", from, " to ", to, shape);
    }
  }
}

TEST_F(Gpu, ElementwiseWorkMixesTiledPackedAndRepeatedOperands) {
  const Shape shape{3, 40, 20, 24};
  const HostTensor image = sampleValues(Float32, shape, 1);
  const HostTensor scales = sampleValues(Float32, {40, 1, 1}, 2);
  std::vector<float> expected;
  for (int64_t i = 0; i < image.count(); ++i) {
    expected.push_back(image.values<float>()[i] * scales.values<float>()[i / (20 * 24) % 40]);
  }
  const auto stored = [&](const HostTensor& tensor, const Layout& layout) {
    Bytes bytes(tensor.bytes());
    copyElements(tensor.data(), tensor.layout(), bytes.data(), layout);
    return bytes;
  };
  const Layout layouts[] = {image.layout(), Layout::channelsLast(Float32, shape)};
  for (const Layout& from : layouts) {
    for (const Layout& to : layouts) {
      const Memory blocks[] = {upload(stored(image, from)), upload(stored(scales, scales.layout())),
                               upload(Bytes(image.bytes()))};
      const void* inputs[] = {blocks[0].get(), blocks[1].get()};
      void* outputs[] = {blocks[2].get()};
      elementwiseKernel(*context, ScalarProgram::single(Function::Mul, {Float32, Float32}),
                        {{from}, {scales.layout()}}, {to})
          .run({inputs, outputs}, stream->get());
      EXPECT_TRUE(download(blocks[2], image.bytes()) == stored(HostTensor::of(shape, expected), to))
          << text(from.strides, " to ", to.strides);
    }
  }
}

// Its candidates copy 64 floats, or go wrong in some way.
class Tuning : public Gpu {
 protected:
  static constexpr size_t kBytes = 256;

  // `repeats` makes it slow.
  Candidate copier(const std::string& name, int repeats = 1, size_t bytes = kBytes) {
    const auto run = [=](const Launch& launch, cudaStream_t /*stream*/) {
      for (int i = 0; i < repeats; ++i) {
        launch.stream->copy(launch.outputs[0], launch.inputs[0], bytes);
      }
    };
    return {name, [this, run] {
              ++builds;
              return std::optional(Kernel{run});
            }};
  }

  // From one buffer to the next.
  static Step copyStep(BufferId source) {
    const Layout layout = Layout::dense(Float32, {64});
    return {.op = ops::Copy{},
            .inputs = {{.present = true, .buffer = source, .layout = layout}},
            .outputs = {{.present = true, .buffer = source + 1, .layout = layout}}};
  }

  std::vector<NamedKernel> choose(const Candidates& candidates, TuningSwitches switches = {},
                                  size_t steps = 1, const PrepareOptions& options = {}) {
    const Step step = copyStep(0);
    const Offer offer{&step, candidates, [] { return std::string("the layer"); }};
    builds = 0;
    return Tuner(context, std::move(switches)).choose({steps, offer}, options);
  }

  std::atomic<int> builds = 0;
};

TEST_F(Tuning, TunesEqualStepsOnceAndRemembersOnDisk) {
  const Candidates candidates{copier("slow", 100), copier("fast"), copier("slower", 200)};
  const std::vector<NamedKernel> chosen = choose(candidates, {}, 2);
  EXPECT_EQ(chosen[0].name, "fast");
  EXPECT_EQ(chosen[1].name, "fast");
  EXPECT_EQ(builds, 3 + 1);
  EXPECT_EQ(choose(candidates)[0].name, "fast");
  EXPECT_EQ(builds, 1);
  EXPECT_EQ(choose(candidates, {.preferred = "slower"})[0].name, "slower");
  EXPECT_EQ(context->allocator().bytesInUse(), 0U);
}

TEST_F(Tuning, ObeysTheWorkspaceLimitAsFarAsAnyKernelCan) {
  const auto needing = [](size_t bytes, const Candidate& candidate) {
    return only(candidate.name, {candidate.build().value_or(Kernel()).run, bytes})[0];
  };
  const Candidates candidates{needing(4096, copier("fast")), needing(1024, copier("slow", 100)),
                              needing(512, copier("slower", 300))};
  EXPECT_EQ(choose(candidates)[0].name, "fast");
  EXPECT_EQ(choose(candidates, {}, 1, {.workspaceLimit = 1024})[0].name, "slow");
  EXPECT_EQ(choose(candidates, {}, 1, {.workspaceLimit = 0})[0].name, "slower");
}

TEST_F(Tuning, ARecordSparesTheTimingWhereTheDiskHasNothing) {
  const Candidates candidates{copier("slow", 100), copier("fast")};
  const PrepareOptions options{.record = std::make_shared<TuningRecord>()};
  choose(candidates, {}, 1, options);
  std::filesystem::remove_all(cache.path() + "/cuda");
  EXPECT_EQ(choose(candidates, {}, 1, options)[0].name, "fast");
  EXPECT_EQ(builds, 1);
}

TEST_F(Gpu, AnAnticipatedCopyServesOtherSizesWithoutCompiling) {
  const auto transposing = [&](Effort effort, const Shape& shape) {
    const BuildScope scope({effort});
    return copyKernel(*context, {{Layout::dense(UInt8, shape)}},
                      {{Layout::packed(UInt8, shape, {1, 0})}});
  };
  const Kernel anticipated = transposing(Effort::Anticipate, {512, 512});
  std::filesystem::remove_all(cache.path() + "/cuda");
  for (const auto& [rows, columns] : {std::pair{3, 5}, {1, 40000}, {3, 30001}, {200, 300}}) {
    Bytes values(static_cast<size_t>(rows) * columns);
    Bytes expected(values.size());
    for (int i = 0; i < rows * columns; ++i) {
      values[i] = expected[i % columns * rows + i / columns] = i % 251;
    }
    const Memory source = upload(values);
    const Memory destination = upload(Bytes(values.size()));
    const std::array<const void*, 1> inputs{source.get()};
    const std::array<void*, 1> outputs{destination.get()};
    transposing(Effort::Reuse, {rows, columns}).run({inputs, outputs}, stream->get());
    EXPECT_EQ(download(destination, values.size()), expected) << rows << "x" << columns;
  }
  EXPECT_FALSE(std::filesystem::exists(cache.path() + "/cuda"));
}

TEST_F(Tuning, ARehearsalPromotesWhatMakesTheWholePlanShorter) {
  const NamedKernel slow{"slow", copier("", 50).build().value()};
  const NamedKernel fast{"fast", copier("").build().value()};
  const Step steps[] = {copyStep(0), copyStep(1), copyStep(2)};
  std::vector<Contest> contests{{&steps[0], "ends", {slow, fast}},
                                {&steps[1], "middle", {fast, slow}},
                                {&steps[2], "ends", {slow, fast}}};
  rehearse(context, contests);
  for (const Contest& contest : contests) EXPECT_EQ(contest.kernels.front().name, "fast");
  EXPECT_EQ(context->allocator().bytesInUse(), 0U);
}

TEST_F(Tuning, APlanThatWasRehearsedBuildsOnlyItsWinners) {
  constexpr int kSteps = 8;
  const Candidates candidates{copier("a", 4), copier("b", 4), copier("c", 4)};
  const std::string winner = choose(candidates, {}, kSteps).back().name;
  EXPECT_EQ(choose(candidates, {}, kSteps).back().name, winner);
  EXPECT_EQ(builds, kSteps);
}

TEST_F(Tuning, DropsCandidatesThatFailAndReportsThemIfNoneIsLeft) {
  Candidates candidates = only("refused", {[](const Launch&, cudaStream_t) { fail("no launch"); }});
  candidates.push_back({"broken", []() -> std::optional<Kernel> { fail("no build"); }});
  EXPECT_THAT(
      [&] { choose(candidates); },
      ThrowsMessage<std::exception>(testing::AllOf(
          HasSubstr("the layer"), HasSubstr("broken: no build"), HasSubstr("refused: no launch"))));
  candidates.push_back(copier("sound"));
  EXPECT_EQ(choose(candidates)[0].name, "sound");
}

TEST_F(Tuning, KeepsNoVerdictThatAPassingFailureHadAPartIn) {
  bool fails = true;
  const auto unlucky = [&](const Launch& launch, cudaStream_t /*stream*/) {
    if (fails) checkStatus(cudaErrorStreamCaptureInvalidated, "a launch");
    launch.stream->copy(launch.outputs[0], launch.inputs[0], kBytes);
  };
  const Candidates candidates{only("fast", {unlucky})[0], copier("slow", 100)};
  EXPECT_EQ(choose(candidates)[0].name, "slow");
  fails = false;
  EXPECT_EQ(choose(candidates)[0].name, "fast");
}

TEST_F(Tuning, DropsALibrarysKernelThatLosesANan) {
  const auto clears = [](const Launch& launch, cudaStream_t stream) {
    SAKER_CHECK(cudaMemsetAsync(launch.outputs[0], 0, kBytes, stream));
  };
  Kernel copies = copier("", 100).build().value();
  copies.mayLoseNan = true;
  const Candidates candidates{only("fast", {.run = clears, .mayLoseNan = true})[0],
                              only("slow", copies)[0], copier("slower", 300)};
  EXPECT_EQ(choose(candidates)[0].name, "slow");
  EXPECT_EQ(choose(candidates, {}, 1, {.effort = Effort::Anticipate})[0].name, "slower");
}

TEST_F(Tuning, VerificationNamesTheKernelThatIsWrong) {
  const TuningSwitches verify{.verify = true};
  EXPECT_NO_THROW(choose({copier("a"), copier("b")}, verify));
  const auto clearsTooMuch = [](const Launch& launch, cudaStream_t stream) {
    SAKER_CHECK(cudaMemsetAsync(launch.outputs[0], 0, kBytes + 1, stream));
  };
  const auto varies = [runs = 0](const Launch& launch, cudaStream_t stream) mutable {
    SAKER_CHECK(cudaMemsetAsync(launch.outputs[0], ++runs, kBytes, stream));
  };
  const std::pair<Candidate, std::string> faults[] = {
      {copier("short", 1, kBytes - 4), "short against a, b: 1 elements"},
      {only("long", {clearsTooMuch})[0], "outside its outputs, to byte 256 of output 0"},
      {only("racy", {varies})[0], "racy: two runs give different bits"}};
  for (const auto& fault : faults) {
    const Candidates candidates{fault.first, copier("a"), copier("b")};
    EXPECT_THAT([&] { choose(candidates, verify); },
                ThrowsMessage<std::exception>(HasSubstr(fault.second)));
  }
}

}  // namespace
}  // namespace saker::cuda
