// The `saker` program, run as a user runs it.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "import/import.hpp"
#include "support/files.hpp"
#include "support/harness.hpp"
#include "toy_models/toy_models.hpp"

namespace saker::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kNoGpu = "CUDA_VISIBLE_DEVICES=";

struct Outcome {
  int status = 0;
  std::string output;
  std::string errors;
};

class Program : public testing::Test {
 protected:
  void SetUp() override {
    folder_.write("conv.onnx", convolutionalModel().bytes());
    folder_.write("arithmetic.onnx", arithmeticModel().bytes());
    writeNpyFile(folder_.path("a.npy"), HostTensor::of<float>({1, 4}, {1, 2, 3, 4}));
    writeNpyFile(folder_.path("b=2.npy"), HostTensor::of<double>({1, 4}, {2, 2, 2, 2}));
    writeNpyFile(folder_.path("image.npy"), randomTensor({1, 3, 16, 16}, 1));
  }

  Outcome saker(const std::string& arguments, const std::string& environment = "") const {
    const auto program = std::filesystem::canonical("/proc/self/exe").replace_filename("saker");
    const int status = std::system(text("cd '", folder_.path(""), "' && ", environment, " '",
                                        program.string(), "' ", arguments, " >output 2>errors")
                                       .c_str());
    return {WEXITSTATUS(status), folder_.read("output"), folder_.read("errors")};
  }

  std::string succeed(const std::string& arguments, const std::string& environment = "") const {
    const Outcome outcome = saker(arguments, environment);
    EXPECT_EQ(outcome.status, 0) << arguments << "\n" << outcome.errors;
    return outcome.output;
  }

  Json json(const std::string& arguments) const {
    return Json::parse(succeed(arguments + " --json"));
  }
  HostTensor read(const std::string& file) const { return readTensorFile(folder_.path(file)); }

  TemporaryFolder folder_;
};

TEST_F(Program, PrintsHelpAndVersion) {
  EXPECT_THAT(succeed("--version"), testing::MatchesRegex("saker [0-9.]+\n"));
  EXPECT_THAT(succeed("bench --help"), HasSubstr("--precision"));
}

TEST_F(Program, CalibratesIntoAnEngineFileThatRunsInInt8) {
  std::filesystem::create_directory(folder_.path("samples"));
  for (uint32_t seed = 2; seed < 6; ++seed) {
    const std::string file = text("samples/", seed, seed % 2 == 0 ? ".npy" : ".NPY");
    writeNpyFile(folder_.path(file), randomTensor({1, 3, 16, 16}, seed));
  }
  const Outcome built = saker(
      "build conv.onnx --shape 1x3x16x16 --precision int8 --calibrate samples --error-report "
      "--pin-int8 conv1 --pin-float conv2 -o conv.saker",
      kNoGpu);
  EXPECT_THAT(built.errors, HasSubstr("4 of 4 samples"));
  EXPECT_THAT(built.output, AllOf(HasSubstr("100.0%  int8"), HasSubstr("conv.saker: int8")));

  std::vector<std::string> convolutions;
  const Json plan = json("inspect conv.saker --backend cpu");
  for (const Json& step : plan["steps"]) {
    if (step["op"] == "Conv") convolutions.push_back(step["precision"]);
  }
  EXPECT_THAT(convolutions, ElementsAre("int8", "fp32"));
  succeed("run conv.saker --input image.npy --backend cpu --out-dir int8");
  succeed("run conv.saker --input image.npy --backend cpu --precision fp32 --out-dir fp32");
  EXPECT_THAT(relativeError(read("int8/output_1.npy"), read("fp32/output_1.npy")),
              AllOf(testing::Gt(1e-4), testing::Lt(3e-2)));
}

TEST_F(Program, CalibratesIntoAnEngineFileForFp8) {
  const std::string build = "build conv.onnx --shape 1x3x16x16 --precision fp8 -o conv.saker";
  EXPECT_THAT(saker(build, kNoGpu).errors, HasSubstr("FP8 needs scales"));
  std::filesystem::create_directory(folder_.path("samples"));
  writeNpyFile(folder_.path("samples/0.npy"), randomTensor({1, 3, 16, 16}, 2));
  EXPECT_THAT(saker(build + " --calibrate samples", kNoGpu).output, HasSubstr("conv.saker: fp8"));
  EXPECT_THAT(succeed("inspect conv.saker --backend cuda"), HasSubstr("for cuda in fp8"));
}

TEST_F(Program, SaysWhatIsWrongWithInt8sSamples) {
  const auto errorWith = [&](const std::string& options) {
    const Outcome outcome = saker("build --precision int8 -o x.saker " + options, kNoGpu);
    EXPECT_EQ(outcome.status, 1) << options;
    return outcome.errors;
  };
  std::filesystem::create_directory(folder_.path("samples"));
  EXPECT_THAT(errorWith("conv.onnx"), HasSubstr("INT8 needs scales"));
  EXPECT_THAT(errorWith("conv.onnx --calibrate samples"), HasSubstr("'samples' has no samples"));
  EXPECT_THAT(errorWith("conv.onnx --calibrate none"), HasSubstr("cannot read the folder 'none'"));
  EXPECT_THAT(errorWith("arithmetic.onnx --calibrate samples"), HasSubstr("no 'samples/a'"));
  writeNpyFile(folder_.path("samples/a.npy"), randomTensor({1, 8, 8, 3}, 1));
  EXPECT_THAT(
      errorWith("conv.onnx --calibrate samples"),
      HasSubstr("'samples/a.npy': input 'image' has the shape [1,8,8,3], expected [1,3,8,8]"));
  writeNpyFile(folder_.path("samples/a.npy"), randomTensor({1, 3, 8, 8}, 1, 0, NAN));
  EXPECT_THAT(errorWith("conv.onnx --calibrate samples"), HasSubstr("has NaN"));
  EXPECT_FALSE(std::filesystem::exists(folder_.path("x.saker")));
  EXPECT_EQ(saker("inspect conv.onnx --error-budget 0.1").status, 2);
  EXPECT_EQ(saker("inspect conv.onnx --calibrate samples --precision fp16").status, 2);
}

TEST_F(Program, BuildsAnEngineFileThatEveryCommandOpens) {
  succeed("run conv.onnx --input image.npy --backend cpu --out-dir source");
  EXPECT_THAT(succeed("build conv.onnx --backend cuda --precision fp16 -o conv.saker", kNoGpu),
              HasSubstr("fp16, not tuned"));
  std::filesystem::remove(folder_.path("conv.onnx"));

  succeed("run conv.saker --input image.npy --backend cpu --out-dir engine");
  EXPECT_EQ(folder_.read("engine/output_1.npy"), folder_.read("source/output_1.npy"));
  succeed("bench conv.saker --seconds 0");
  succeed("profile conv.saker");
  EXPECT_EQ(json("bench conv.saker --backend cpu --seconds 0")["precision"], "fp32");
  succeed("build conv.saker -o conv.saker");
  EXPECT_EQ(json("inspect conv.saker --backend cuda")["precision"], "fp16");
  EXPECT_EQ(json("inspect conv.saker --backend cuda --precision tf32")["precision"], "tf32");
}

TEST_F(Program, BuildsAnEngineFileWithoutShapes) {
  folder_.write("open.onnx", identityModel({1, -1}).bytes());
  EXPECT_THAT(succeed("build open.onnx -o open.saker"), HasSubstr("not tuned"));
  succeed("run open.saker --input a.npy --out-dir out");
  EXPECT_THAT(read("out/output_0.npy").toDoubles(), ElementsAre(1, 2, 3, 4));
}

TEST_F(Program, HoldsInputsToTheirRange) {
  const std::string run =
      "run conv.onnx --input image.npy --out-dir out --workspace 2 --range image=";
  succeed(run + "1x3x4x4:1x3x12x12:2x3x20x20");
  EXPECT_THAT(read("out/output_1.npy").shape(), ElementsAre(1, 8, 16, 16));
  const Outcome outside = saker(run + "1x3x4x4:1x3x12x12:2x3x15x20");
  EXPECT_EQ(outside.status, 1);
  EXPECT_THAT(outside.errors, HasSubstr("range from [1,3,4,4] to [2,3,15,20]"));
}

TEST_F(Program, ExitsWithTwoOnWrongUsage) {
  for (const char* arguments :
       {"", "fly conv.onnx", "run", "run conv.onnx", "build conv.onnx",
        "bench conv.onnx --backend metal", "bench conv.onnx --precision fp4",
        "bench conv.onnx --io disk", "bench conv.onnx --fast", "bench conv.onnx --seconds -1",
        "inspect conv.onnx --shape 1x3x", "inspect conv.onnx --shape 1x-3",
        "inspect conv.onnx --json --dot", "inspect conv.onnx --min-segment-size 0",
        "inspect conv.onnx --range 1x3:2x3", "inspect conv.onnx --device -1",
        "inspect conv.onnx --workspace -1", "inspect conv.onnx --shape image=1 --shape image=2"}) {
    const Outcome outcome = saker(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.errors, HasSubstr("--help")) << arguments;
  }
}

TEST_F(Program, ExitsWithOneAndTheCauseOnFailure) {
  folder_.write("open.onnx", identityModel({1, -1}).bytes());
  const std::vector<std::pair<std::string, std::string>> failures{
      {"inspect absent.onnx", "absent.onnx"},
      {"inspect open.onnx", "--shape"},
      {"inspect conv.onnx --shape 1x4x8x8", "conv1"},
      {"inspect conv.onnx --shape photo=1x3x8x8", "'photo'"},
      {"inspect conv.onnx --output boxes", "'boxes'"},
      {"inspect conv.onnx --force-cpu absent", "'absent'"},
      {"inspect conv.onnx --input absent.npy", "absent.npy"},
      {"inspect conv.onnx --input image.npy --input image.npy", "1 input"},
      {"inspect conv.onnx --input image.npy --shape 1x3x8x8", "[1,3,16,16]"},
      {"run conv.onnx --out-dir out", "--input"},
      {"run arithmetic.onnx --input a.npy --out-dir out", "'b'"},
      {"run conv.onnx --input image.npy --out-dir a.npy/out", "a.npy/out"},
      {"profile conv.onnx --trace absent/trace.json", "'absent/trace.json': No such file"},
      {"run conv.onnx --input image.npy --out-dir out --backend cuda", "GPU"},
      {"bench conv.onnx --backend cuda", "GPU"},
      {"profile conv.onnx --backend cuda", "GPU"}};
  for (const auto& [arguments, cause] : failures) {
    const Outcome outcome = saker(arguments, kNoGpu);
    EXPECT_EQ(outcome.status, 1) << arguments;
    EXPECT_THAT(outcome.errors, HasSubstr(cause)) << arguments;
    EXPECT_EQ(outcome.output, "") << arguments;
  }
}

TEST_F(Program, RunsWithInputsByNameOrOrder) {
  succeed("run arithmetic.onnx --input a.npy --input ./b=2.npy --out-dir all/of", kNoGpu);
  EXPECT_THAT(read("all/of/output_0.npy").toDoubles(), ElementsAre(3, 4, 5, 6));
  EXPECT_THAT(read("all/of/output_2.npy").toDoubles(), ElementsAre(2, 4, 6, 8));

  succeed("run --input a.npy --input a=b=2.npy --output difference arithmetic.onnx --out-dir one",
          kNoGpu);
  EXPECT_THAT(read("one/output_0.npy").toDoubles(), ElementsAre(1, 0, -1, -2));
  EXPECT_FALSE(std::filesystem::exists(folder_.path("one/output_1.npy")));
}

TEST_F(Program, WritesExactTypes) {
  folder_.write("same.onnx", identityModel({1}, OnnxWriter::kInt64).bytes());
  const int64_t large = (int64_t{1} << 60) + 1;
  writeNpyFile(folder_.path("large.npy"), HostTensor::ofInts({large}));
  succeed("run same.onnx --input large.npy --backend cpu --out-dir .");
  EXPECT_THAT(read("output_0.npy").values<int64_t>()[0], large);
}

TEST_F(Program, RefusesValuesThatTheInputCannotHold) {
  folder_.write("bytes.onnx", identityModel({3}, OnnxWriter::kUInt8).bytes());
  writeNpyFile(folder_.path("lossy.npy"), HostTensor::of<float>({3}, {0.5, 300, -4}));
  const Outcome outcome = saker("run bytes.onnx --input lossy.npy --backend cpu --out-dir out");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("'lossy.npy' for input 'x': element 0 is 0.5"));

  writeNpyFile(folder_.path("whole.npy"), HostTensor::of<float>({3}, {0, 255, 4}));
  succeed("run bytes.onnx --input whole.npy --backend cpu --out-dir out");
  EXPECT_THAT(read("out/output_0.npy").toDoubles(), ElementsAre(0, 255, 4));
}

TEST_F(Program, InspectsACudaPlanWithNoGpu) {
  const Outcome outcome =
      saker("inspect conv.onnx --backend cuda --precision fp16 --force-cpu pool --json",
            text(kNoGpu, " OPENCV_LOG_LEVEL=INFO"));
  EXPECT_THAT(outcome.errors, AllOf(HasSubstr("'pool'"), HasSubstr("MaxPool")));
  const Json plan = Json::parse(outcome.output);  // which the log has not reached
  EXPECT_GT(plan.at("arena_bytes"), 0);
  std::vector<std::string> summary;
  for (const Json& step : plan.at("steps")) {
    const std::string op = step.at("op");
    if (op != "Stem" && op != "Conv" && op != "MaxPool") continue;
    summary.push_back(text(op, " ", step.at("device").dump(), " ", step.at("layers").at(0).dump(),
                           step.contains("reason") ? " with a reason" : ""));
  }
  EXPECT_THAT(summary,
              ElementsAre(R"(Stem "cuda" "conv1")", R"(MaxPool "cpu" "pool" with a reason)",
                          R"(Conv "cuda" "conv2")"));
  EXPECT_THAT(succeed("inspect conv.onnx --backend cuda --force-cpu pool --dot"),
              AllOf(HasSubstr("digraph"), HasSubstr("orange")));
  EXPECT_GT(json("inspect conv.onnx --backend cuda --no-fusion").at("steps").size(),
            json("inspect conv.onnx --backend cuda").at("steps").size());
}

TEST_F(Program, ForcesAnOutputsLayerByTheOutputsName) {
  const Json plan = json("inspect arithmetic.onnx --backend cuda --force-cpu difference");
  std::vector<std::string> forced;
  for (const Json& step : plan.at("steps")) {
    if (step.contains("reason")) forced.push_back(step.at("layers").at(0));
  }
  EXPECT_THAT(forced, ElementsAre("subtract"));
}

TEST_F(Program, KeepsOddNamesAsText) {
  const std::string name = "a\"\n\x1b[2J\xff";
  folder_.write(
      "odd.onnx",
      OnnxWriter().input("x", {1}).node(name, "Relu", {"x"}, {"y"}).output("y", {1}).bytes());
  EXPECT_EQ(json("inspect odd.onnx --backend cpu").at("steps").at(0).at("layers").at(0),
            "a\"\n\x1b[2J\uFFFD");
  EXPECT_THAT(succeed("inspect odd.onnx --backend cpu"), HasSubstr(R"(a"\x0a\x1b[2J\xff)"));
  EXPECT_THAT(succeed("inspect odd.onnx --backend cpu --dot"),
              HasSubstr(R"(a\"\\x0a\\x1b[2J\\xff)"));
  succeed("profile odd.onnx --backend cpu --trace trace.json");
  EXPECT_EQ(Json::parse(folder_.read("trace.json")).at("traceEvents").back().at("name"),
            "Relu a\"\n\x1b[2J\uFFFD");

  folder_.write(
      "bad.onnx",
      OnnxWriter().input("x", {1}).node(name, "Add", {"x"}, {"y"}).output("y", {1}).bytes());
  EXPECT_THAT(saker("inspect bad.onnx").errors, HasSubstr(R"(\x1b[2J\xff' (Add))"));
}

TEST_F(Program, TakesPathsWithSpacesAndLettersOfAnyScript) {
  folder_.write("mod\u00E8le \u6A21\u578B.ONNX", convolutionalModel().bytes());
  std::filesystem::copy(folder_.path("image.npy"), folder_.path("\u00DF 1.NPY"));
  succeed("run conv.onnx --input image.npy --backend cpu --out-dir plain");
  succeed(
      "run 'mod\u00E8le \u6A21\u578B.ONNX' --input '\u00DF 1.NPY' --backend cpu --out-dir '\u00E9 "
      "\u00E9'");
  EXPECT_EQ(folder_.read("\u00E9 \u00E9/output_1.npy"), folder_.read("plain/output_1.npy"));
}

TEST_F(Program, KeepsEarlierOutputsUnlessItCanWriteAllNewOnes) {
  const std::string command = "run conv.onnx --backend cpu --out-dir out ";
  succeed(command + "--input image.npy");
  const std::string earlier = folder_.read("out/output_0.npy");
  // The first output fits in this limit on a file's size, and the second does not.
  const Outcome outcome = saker(command + "--shape 1x3x64x64", "trap '' XFSZ && ulimit -f 8 &&");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("output_1.npy': File too large"));
  EXPECT_EQ(folder_.read("out/output_0.npy"), earlier);
  EXPECT_EQ(read("out/output_1.npy").shape(), Shape({1, 8, 16, 16}));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path("out")), {}), 2);
}

TEST_F(Program, LeavesNoDraftWhenItIsKilled) {
  std::filesystem::create_directory(folder_.path("out"));
  const int unnamed = open(folder_.path("out").c_str(), O_WRONLY | O_TMPFILE, S_IRUSR);
  if (unnamed < 0) GTEST_SKIP() << "this file system has no files without a name";
  close(unnamed);
  // The limit's signal ends the program in its second output.
  const std::string command = "run conv.onnx --backend cpu --out-dir out --shape 1x3x64x64";
  EXPECT_NE(saker(command, "ulimit -c 0 && ulimit -f 8 &&").status, 1);
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path("out")));
}

TEST_F(Program, WritesOverNoneOfItsInputs) {
  namespace fs = std::filesystem;
  OnnxWriter external;
  external.input("x", {1, 4}).external("w", {4}, "w.bin").node("add", "Add", {"x", "w"}, {"y"});
  folder_.write("external.onnx", external.output("y", {1, 4}).bytes());
  folder_.write("w.bin", std::vector<unsigned char>(16, 1));
  folder_.write("pool.cfg", bytesOf("[net]\nwidth=4\nheight=4\nchannels=1\n"
                                    "[maxpool]\nsize=2\nstride=2\n"));
  folder_.write("pool.weights", std::vector<unsigned char>(16, 0));  // a header alone
  fs::create_symlink("conv.onnx", folder_.path("soft.saker"));
  fs::create_hard_link(folder_.path("conv.onnx"), folder_.path("hard.saker"));
  fs::create_directory(folder_.path("data"));
  for (const char* name : {"data/output_0.npy", "data/output_7.npy"}) {
    fs::copy(folder_.path("image.npy"), folder_.path(name));
  }
  succeed("build conv.onnx -o conv.saker", kNoGpu);

  const std::pair<const char*, const char*> cases[] = {
      {"profile conv.onnx --trace conv.onnx", "conv.onnx"},
      {"profile conv.onnx --trace hard.saker", "conv.onnx"},
      {"profile conv.saker --trace conv.saker", "conv.saker"},
      {"profile conv.onnx --input image.npy --trace image.npy", "image.npy"},
      {"profile external.onnx --trace w.bin", "w.bin"},
      {"profile pool.weights --config pool.cfg --trace pool.cfg", "pool.cfg"},
      {"build conv.onnx -o data/../conv.onnx", "conv.onnx"},
      {"build conv.onnx -o soft.saker", "conv.onnx"},
      {"build external.onnx -o w.bin", "w.bin"},
      {"build conv.saker --input image.npy -o image.npy", "image.npy"},
      {"build conv.onnx --shape 1x3x16x16 --calibrate data -o data/output_7.npy",
       "data/output_7.npy"},
      {"run conv.onnx --input data/output_0.npy --out-dir data", "data/output_0.npy"},
      {"bench conv.onnx --seconds 0 --input data/output_7.npy --out-dir data",
       "data/output_7.npy"}};
  for (const auto& [arguments, input] : cases) {
    const std::string before = folder_.read(input);
    const Outcome outcome = saker(arguments, kNoGpu);
    EXPECT_EQ(outcome.status, 1) << arguments;
    EXPECT_THAT(outcome.errors, AllOf(HasSubstr("is the input"), HasSubstr(input))) << arguments;
    EXPECT_TRUE(folder_.read(input) == before) << arguments;
  }
}

TEST_F(Program, SetsAsideTheOutputsOfAnEarlierRun) {
  const std::string command = "run conv.onnx --backend cpu --out-dir out --shape ";
  std::vector<std::string> earlier;
  for (const char* shape : {"1x3x8x8", "1x3x12x12"}) {
    succeed(command + shape);
    earlier.push_back(folder_.read("out/output_1.npy"));
    folder_.write("out/output_1_mine.npy", bytesOf("mine"));
    const Outcome outcome = saker(command + shape + " --output averages");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.errors, HasSubstr("output_1.npy.old"));
    EXPECT_FALSE(std::filesystem::exists(folder_.path("out/output_1.npy")));
  }
  EXPECT_EQ(folder_.read("out/output_1.npy.old"), earlier[0]);
  EXPECT_EQ(folder_.read("out/output_1.npy.old2"), earlier[1]);
  EXPECT_EQ(folder_.read("out/output_1_mine.npy"), "mine");
}

class ProgramOn : public Program, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    const std::string reason = whyUnavailable(configuration(GetParam()));
    if (!reason.empty()) GTEST_SKIP() << reason;
    Program::SetUp();
  }

  bool onGpu() const { return GetParam() != "cpu"; }
  std::string options() const {
    return onGpu() ? " --backend cuda --precision fp16 --no-fallback" : " --backend cpu";
  }
};

TEST_P(ProgramOn, BenchGivesFiguresAndTheTimedOutputs) {
  succeed("run conv.onnx --input image.npy --backend cpu --no-fusion --out-dir expected");
  for (const std::string io : {"host", "device"}) {
    const Json result = json(text("bench conv.onnx --input image.npy --seconds 0 --io ", io,
                                  " --out-dir ", io, options()));
    EXPECT_GT(result.at("median_ms"), 0);
    EXPECT_GE(result.at("p99_ms"), result.at("median_ms"));
    EXPECT_GT(result.at("first_forward_ms"), 0);
    EXPECT_EQ(result.at("device_bytes") > 0, onGpu());
    EXPECT_EQ(result.at("gpu").is_string(), onGpu());
    EXPECT_EQ(result.at("io"), onGpu() ? io : "host");
    EXPECT_LE(relativeError(read(io + "/output_1.npy"), read("expected/output_1.npy")),
              toleranceOf(configuration(GetParam())));
  }
}

// Half spoils the differences of the given values, and not those of the warm-up's.
TEST_P(ProgramOn, BenchTimesThePlanThatItsInputNeeds) {
  folder_.write("differences.onnx", OnnxWriter()
                                        .input("x", {1, 8, 16, 16})
                                        .constant("w", {1, 8, 1, 1}, {1, -1, 1, -1, 1, -1, 1, -1})
                                        .node("conv", "Conv", {"x", "w"}, {"y"})
                                        .output("y", {1, 1, 16, 16})
                                        .bytes());
  writeNpyFile(folder_.path("close.npy"), randomTensor({1, 8, 16, 16}, 1, 1, 1.002F));
  succeed("run differences.onnx --input close.npy --backend cpu --out-dir expected");
  succeed("bench differences.onnx --input close.npy --seconds 0 --out-dir found" + options());
  EXPECT_LE(relativeError(read("found/output_0.npy"), read("expected/output_0.npy")), 0.01);
}

TEST_P(ProgramOn, ProfileAddsUpAndMatchesItsTrace) {
  const Json profile = json("profile conv.onnx --trace trace.json" + options());
  double sum = 0;
  int transfers = 0;
  for (const Json& step : profile.at("steps")) {
    if (!step.at("overlapped")) sum += step.at("ms").get<double>();
    if (step.at("transfer")) ++transfers;
  }
  EXPECT_GT(sum, 0);
  EXPECT_DOUBLE_EQ(profile.at("total_ms"), sum);
  EXPECT_EQ(transfers, onGpu() ? 2 : 0);  // all inputs in one row, all outputs in another

  const Json events = Json::parse(folder_.read("trace.json")).at("traceEvents");
  EXPECT_EQ(std::count_if(events.begin(), events.end(),
                          [](const Json& event) { return event.at("ph") == "X"; }),
            profile.at("steps").size());
  EXPECT_THAT(succeed("profile conv.onnx" + options()),
              AllOf(HasSubstr("conv2"), HasSubstr("sum")));
}

INSTANTIATE_TEST_SUITE_P(, ProgramOn, testing::Values("cpu", "cuda_fp16"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace saker::test
