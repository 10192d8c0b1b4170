// The parts of the CUDA backend that need no GPU: its tables, caches, loops and generated source.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "build_terms.hpp"
#include "cache/disk_cache.hpp"
#include "cache/object_cache.hpp"
#include "csl/check.hpp"
#include "csl/memory.hpp"
#include "cuda4dnn/target.hpp"
#include "graph/ops/movement.hpp"
#include "jit/loop_source.hpp"
#include "jit/runtime_kernel.hpp"
#include "primitives/factories.hpp"
#include "support/files.hpp"
#include "tuner/progress_meter.hpp"
#include "tuner/scratch.hpp"
#include "tuner/untimed.hpp"

namespace saker::cuda {
namespace {

using enum ElementType;
using test::TemporaryFolder;

TEST(Scratch, HasRoomForTheValuesInsideARegionAndNoneForThoseOfTheHost) {
  const HostTensor weights(DType::Float32, {8, 8});
  const Operand inner{.present = true, .layout = Layout::dense(DType::Float16, {3, 8})};
  const Operand onHost{.present = true, .layout = weights.layout(), .constant = weights};
  const ScratchMap map({.op = ops::Concat{}, .inputs = {inner, onHost}, .outputs = {inner}}, 0);
  EXPECT_EQ(map.inputs[0].end - map.inputs[0].begin, 48);
  EXPECT_FALSE(map.inputs[1].first);
  EXPECT_GT(map.outputs[0].begin, map.inputs[0].end);
}

TEST(CudaTables, EveryOpThatTheTargetTakesHasAFactory) {
  for (const std::string_view op : supportedOps()) EXPECT_NE(findFactory(op), nullptr) << op;
  EXPECT_NE(findFactory("Copy"), nullptr);
  EXPECT_EQ(findFactory("Reshape"), nullptr);
}

TEST(CudaTables, ChannelsArePaddedToWhatTensorCoresLoad) {
  EXPECT_EQ(target().paddedChannels(3, Precision::Fp16), 4);
  EXPECT_EQ(target().paddedChannels(12, Precision::Fp16), 16);
  EXPECT_EQ(target().paddedChannels(64, Precision::Fp16), 64);
  EXPECT_EQ(target().paddedChannels(10, Precision::Tf32), 12);
}

// Or one network would evict its plans, and blame memory for an error, because another ran short.
TEST(DependentLaunch, IsOnlyForKernelsThatWereCompiledWithAWait) {
  cudaFuncAttributes kernel{};
  kernel.binaryVersion = 90;
  kernel.ptxVersion = 80;
  EXPECT_FALSE(kernels::mayStartEarly({.architecture = 90}, kernel));
  kernel.ptxVersion = 90;
  EXPECT_TRUE(kernels::mayStartEarly({.architecture = 90}, kernel));
  EXPECT_FALSE(kernels::mayStartEarly({.architecture = 80}, kernel));
}

TEST(MemoryShortages, AreCountedForEachThread) {
  const int64_t earlier = memoryShortages();
  std::jthread([] {
    EXPECT_ANY_THROW(checkStatus(cudaErrorMemoryAllocation, "cudaMalloc"));
    EXPECT_EQ(memoryShortages(), 1);
  }).join();
  EXPECT_EQ(memoryShortages(), earlier);
}

TEST(DeviceAllocator, CountsNothingForAFailedAllocation) {
  const DeviceAllocator allocator(4096);
  EXPECT_ANY_THROW(allocator.allocate(1024));
  EXPECT_EQ(allocator.bytesInUse(), 0);
}

TEST(DiskCache, GivesBackWhatAnotherInstanceStored) {
  const TemporaryFolder folder;
  const std::string value("a\0\nb", 4);
  DiskCache(folder.path() + "/not/made/yet").store("key\nof two lines", value);
  const DiskCache cache(folder.path() + "/not/made/yet");
  EXPECT_EQ(cache.find("key\nof two lines"), value);
  EXPECT_EQ(cache.find("another key"), std::nullopt);
}

TEST(DiskCache, IgnoresAnEntryThatIsCutOrChangedAnywhere) {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path());
  cache.store("key", "value");
  const std::filesystem::path entry = *std::filesystem::directory_iterator(folder.path() + "/cuda");
  const auto size = static_cast<int>(std::filesystem::file_size(entry));
  for (int byte = 0; byte < size; ++byte) {
    cache.store("key", "value");
    ASSERT_EQ(cache.find("key"), "value");
    std::fstream(entry).seekp(byte).put('!');
    EXPECT_EQ(cache.find("key"), std::nullopt) << "changed at " << byte;
    std::filesystem::resize_file(entry, byte);
    EXPECT_EQ(cache.find("key"), std::nullopt) << "cut at " << byte;
  }
}

TEST(DiskCache, DoesWithoutAFolderThatCannotBeMade) {
  const TemporaryFolder folder;
  std::ofstream(folder.path() + "/file").put('x');
  const DiskCache cache(folder.path() + "/file");
  cache.store("key", "value");
  EXPECT_EQ(cache.find("key"), std::nullopt);
}

TEST(DiskCache, StaysWithinItsLimitByDroppingWhatWasUsedLongestAgo) {
  constexpr size_t kLimit = 100000;
  const TemporaryFolder folder;
  const DiskCache cache(folder.path(), kLimit);
  const std::string value(10000, 'x');
  cache.store("wanted", value);
  std::ofstream(folder.path() + "/cuda/notes.txt").put('x');
  for (int i = 0; i < 20; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // files' clocks are coarse
    ASSERT_EQ(cache.find("wanted"), value);
    cache.store(text(i), value);
    size_t bytes = 0;
    for (const auto& file : std::filesystem::directory_iterator(folder.path() + "/cuda")) {
      bytes += file.file_size();
    }
    EXPECT_LE(bytes, kLimit);
  }
  EXPECT_EQ(cache.find("0"), std::nullopt);
  EXPECT_EQ(cache.find("19"), value);
  EXPECT_TRUE(std::filesystem::exists(folder.path() + "/cuda/notes.txt"));
}

TEST(DiskCache, GivesWholeEntriesOrNoneWhileOthersWriteAndTrim) {
  const TemporaryFolder folder;
  const auto valueOf = [](int key) { return std::string(9000, static_cast<char>('a' + key)); };
  const auto use = [&](int stride) {
    const DiskCache cache(folder.path(), 60000);
    for (int i = 0; i < 200; ++i) {
      const int key = i * stride % 7;
      EXPECT_EQ(cache.find(text(key)).value_or(valueOf(key)), valueOf(key));
      cache.store(text(key), valueOf(key));
    }
  };
  const std::jthread others[] = {std::jthread(use, 2), std::jthread(use, 3)};
  use(1);
}

TEST(TuningResults, ComeFromARecordOnlyForTheSameGpuAndLibraries) {
  TuningRecord record;
  TuningResults(nullptr, "one GPU").store("step", {"fast"}, &record);
  EXPECT_EQ(TuningResults(nullptr, "one GPU").find("step", &record), Names{"fast"});
  EXPECT_EQ(TuningResults(nullptr, "another").find("step", &record), Names{});
}

TEST(ProgressMeter, SpeaksOnlyOfTuningThatTakesLong) {
  for (const int interval : {0, 100000}) {
    std::vector<double> heard;
    ProgressMeter meter([&](double share) { heard.push_back(share); },
                        std::chrono::milliseconds(interval));
    for (int i = 0; i < 2; ++i) meter.advance(0.25);
    meter.finish();
    EXPECT_EQ(heard, (interval == 0 ? std::vector{0.25, 0.5, 1.0} : std::vector<double>()));
  }
}

TEST(ProgressMeter, IsStoppedByAListenerThatThrows) {
  ProgressMeter meter([](double) { throw std::runtime_error("stop"); }, {});
  EXPECT_FALSE(meter.isStopped());
  EXPECT_THROW(meter.advance(0.25), std::runtime_error);
  EXPECT_TRUE(meter.isStopped());
}

TEST(UntimedChoice, WeighsCostThenThePrecedentThenWeightsAndWorkspace) {
  const auto candidate = [](const char* name, BuildCost cost, bool packs, size_t workspace) {
    const auto build = [=] {
      require(!packs || BuildTerms::current().mayPackWeights, "not packed");
      return std::optional(Kernel{{}, workspace});
    };
    return Candidate{name, build, cost};
  };
  const Step step{.op = ops::Copy{}, .outputs = {{.layout = Layout::dense(Float32, {100})}}};
  const Offer offer{&step,
                    {candidate("compiled", BuildCost::Compiling, false, 10),
                     candidate("library 0", BuildCost::Planning, false, 20),
                     candidate("library 1", BuildCost::Planning, false, 20),
                     candidate("mma", BuildCost::Slight, true, 30),
                     candidate("wgmma_64_b7", BuildCost::Slight, false, 30),
                     candidate("wgmma_128_b7", BuildCost::Slight, false, 30)},
                    [] { return std::string("the layer"); }};
  const auto choice = [&](const Precedent& precedent, const PrepareOptions& options) {
    return chooseUntimed(offer, precedent, options).value_or(NamedKernel()).name;
  };
  EXPECT_EQ(choice({}, {Effort::Anticipate}), "mma");
  EXPECT_EQ(choice({}, {Effort::Reuse}), "wgmma_64_b7");
  EXPECT_EQ(choice({"wgmma_128_b9", 110}, {Effort::Reuse}), "wgmma_128_b7");
  EXPECT_EQ(choice({"wgmma_128_b9", 400}, {Effort::Reuse}), "wgmma_64_b7");
  EXPECT_EQ(choice({"library 1", 400}, {Effort::Reuse, 20}), "library 1");
  EXPECT_EQ(choice({}, {Effort::Reuse, 0}), "compiled");
}

// Asking a library for a kernel may load it, which takes far longer than packing a filter.
TEST(UntimedChoice, AsksALibraryAtANewShapeOnlyWhereOneWonOrNothingElseBuilds) {
  bool asked = false;
  const auto askLibrary = [&] {
    asked = true;
    return std::optional(Kernel());
  };
  const auto pack = [] {
    require(BuildTerms::current().mayPackWeights, "not packed");
    return std::optional(Kernel());
  };
  const Step step{.op = ops::Copy{}, .outputs = {{.layout = Layout::dense(Float32, {100})}}};
  Offer offer{&step, {{"cudnn fused 0", askLibrary}, {"wgmma_64_b7", pack, BuildCost::Slight}}, [] {
                return std::string("the layer");
              }};
  const auto choice = [&](const std::string& winner) {
    return chooseUntimed(offer, {winner, 400}, {Effort::Reuse}).value_or(NamedKernel()).name;
  };
  for (const char* winner : {"mma_16x32", "wgmma_128_b9", ""}) {
    EXPECT_EQ(choice(winner), "wgmma_64_b7") << winner;
  }
  EXPECT_FALSE(asked);
  EXPECT_EQ(choice("cudnn fused 2"), "cudnn fused 0");
  offer.candidates.back().build = [] { return std::optional<Kernel>(); };
  EXPECT_EQ(choice("mma_16x32"), "cudnn fused 0");
}

TEST(UntimedChoice, BorrowsFromTheNearestOfTheShapesThatWereTuned) {
  Names words;
  for (const Precedent& each : {Precedent{"old", 100}, {"large", 3200}, {"small", 100}}) {
    words = withPrecedent(words, each);
  }
  EXPECT_EQ(nearestPrecedent(words, 400).winner, "small");
  EXPECT_EQ(nearestPrecedent(words, 800).winner, "large");
  EXPECT_EQ(words.size(), 4);
  EXPECT_EQ(nearestPrecedent({"damaged"}, 800).winner, "");
}

LoopForm formOf(const std::vector<Placement>& operands) {
  return planLoop(operands, operands[0].layout.count()).form;
}

TEST(Loop, MovesSixteenBytesWhereStridesAndAlignmentAllow) {
  const Shape shape{2, 64, 40, 40};
  const Layout packed = Layout::channelsLast(Float16, shape);
  const Layout perImage = Layout::dense(Float32, {2, 1, 1, 1}).broadcastTo(shape);
  const LoopForm form = formOf({{packed}, {packed}, {perImage}, {packed, 2}});
  EXPECT_EQ(form.width, 8);
  EXPECT_EQ(form.rank, 2);
  EXPECT_EQ(form.operands[1].access, Access::Packed);
  EXPECT_EQ(form.operands[2].access, Access::Repeated);
  EXPECT_EQ(form.operands[3].access, Access::Strided);
  EXPECT_EQ(formOf({{packed, 4}, {packed}}).width, 2);
}

TEST(Loop, TransposesThroughTiles) {
  const Shape shape{2, 64, 40, 40};
  const Layout dense = Layout::dense(Float32, shape);
  const LoopForm form = formOf({{dense}, {Layout::channelsLast(Float32, shape)}, {dense}});
  EXPECT_EQ(form.operands[1].access, Access::Tiled);
  EXPECT_EQ(form.operands[2].access, Access::Strided);
}

TEST(Loop, TransposesHalvesInPacksWhereTheyAreAligned) {
  const Layout dense = Layout::dense(Float32, {2, 48, 40, 40});
  const Layout pixels = Layout::channelsLast(Float16, dense.shape);
  const Loop loop = planLoop({{dense}, {pixels}}, dense.count());
  EXPECT_EQ(loop.form.operands[0].access, Access::Strided);
  EXPECT_EQ(loop.form.operands[1].access, Access::Packed);
  EXPECT_EQ(loop.layouts[1].shape, (Shape{16, 1600, 3, 2}));
  EXPECT_EQ(loop.layouts[1].strides, (Ints{1, 48, 16, 76800}));
  EXPECT_EQ(formOf({{dense}, {pixels, 8}}).operands[1].access, Access::Tiled);
}

TEST(Loop, NewSizesNeedNoNewKernel) {
  const auto formFor = [](int64_t rows) {
    const Layout output = Layout::dense(Float32, {rows, 4});
    return formOf({{output}, {Layout::dense(Float32, {4}).broadcastTo(output.shape)}});
  };
  EXPECT_EQ(formFor(1), formFor(999));
  EXPECT_EQ(formFor(5000), formFor(70001));
  EXPECT_FALSE(formFor(70001).wideIndices);
  EXPECT_TRUE(formFor(int64_t{1} << 29).wideIndices);
}

constexpr DType kComputeTypes[] = {Float32, Float64, Int8,   Int16,  Int32, Int64,
                                   UInt8,   UInt16,  UInt32, UInt64, Bool};

void expectCompiles(const ScalarProgram& program, const LoopForm& form, size_t capacity = 1,
                    int architecture = 90) {
  const std::string source = text(loopPrelude(), loopSource(program, form, capacity));
  EXPECT_THAT(compileKernel(source, architecture), testing::StartsWith("\177ELF"));
}

// Compiling takes a while, so all functions of a type go into one program.
TEST(LoopSource, EveryFunctionCompilesForEveryTypeThatItTakes) {
  for (const DType type : kComputeTypes) {
    ScalarProgram program{{{Function::Input, type, {0}},
                           {Function::Literal, type, {}, 3},
                           {Function::Less, Bool, {0, 1}},
                           {Function::Where, type, {2, 0, 1}}}};
    for (auto each = Function::Relu; each <= Function::LessOrEqual;
         each = static_cast<Function>(static_cast<int>(each) + 1)) {
      try {
        const std::vector<DType> types(arityOf(each), type);
        const DType result = ScalarProgram::single(each, types).result().type;
        program.code.push_back({each, result, {0, 3}, 0.5, INFINITY});
      } catch (const std::exception& /*it does not take the type*/) {
        continue;
      }
    }
    for (const DType to : kComputeTypes) program.code.push_back({Function::Cast, to, {0}});
    ASSERT_GT(program.code.size(), 20U);
    expectCompiles(program, {{{Bool}, {type}}});
  }
}

TEST(LoopSource, EveryFormCompiles) {
  const ScalarProgram sum = ScalarProgram::single(Function::Add, {Float32, Float32});
  using enum Access;
  expectCompiles(sum, {{{Float16, Packed}, {BFloat16, Packed}, {Float32, Repeated}}, 3, 8}, 1, 75);
  expectCompiles(sum, {{{BFloat16, Packed}, {Float16}, {Float32, Packed}}, 1, 8, true}, 8);
  expectCompiles(sum, {{{Float32}, {Float16, Packed}, {Float32}}, 3, 8});
  expectCompiles(sum, {{{Float32}, {Float16, Tiled}, {Float32}}, 2}, 8, 80);
  expectCompiles(sum, {{{Float16}, {Float32, Tiled}, {Float16, Tiled}}, 5, 1, true});
}

TEST(LoopSource, ACardNewerThanTheCompilerGetsPtx) {
  const LoopForm form{{{Float32}, {Float32}}};
  const std::string body = loopSource(ScalarProgram::single(Function::Gelu, {Float32}), form, 1);
  const std::string ptx = compileKernel(text(loopPrelude(), body), 990);
  EXPECT_THAT(ptx, testing::HasSubstr("griddepcontrol.wait"));
  EXPECT_THAT(ptx, testing::Not(testing::HasSubstr(".f64"))) << "float32 is computed in double";
}

}  // namespace
}  // namespace saker::cuda
