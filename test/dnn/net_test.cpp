// Net's conventions for names, inputs, outputs and errors.
#include <numeric>

#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using test::arithmeticModel;
using test::convolutionalModel;
using test::identityModel;
using testing::AllOf;
using testing::ContainsRegex;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

Net read(const OnnxWriter& model) { return readNetFromONNX(model.bytes()); }

cv::Mat throughIdentity(const OnnxWriter& model, const cv::Mat& input, double scale = 1,
                        const cv::Scalar& mean = {}) {
  Net net = read(model);
  net.setInput(input, "", scale, mean);
  return net.forward();
}

TEST(Net, IsEmptyUntilRead) {
  Net net;
  EXPECT_TRUE(net.empty());
  EXPECT_TRUE(net.getLayerNames().empty());
  EXPECT_THAT(errorOf([&] { net.forward(); }), HasSubstr("empty"));
  net = read(arithmeticModel());
  EXPECT_FALSE(net.empty());
}

TEST(Net, CopiesAreHandles) {
  Net first = read(identityModel({1, 2}));
  Net second = first;
  first.setInput(cv::Matx12f(3, 4));
  EXPECT_THAT(valuesOf(second.forward()), ElementsAre(3, 4));
}

TEST(Net, NumbersLayersFromOne) {
  const Net net = read(arithmeticModel());
  const Strings names = net.getLayerNames();
  EXPECT_THAT(names, testing::IsSupersetOf({"add", "subtract", "multiply", "sum", "product"}));
  for (size_t i = 0; i < names.size(); ++i) EXPECT_EQ(net.getLayerId(names[i]), i + 1);
  EXPECT_EQ(net.getLayerId("_input"), 0);
  EXPECT_EQ(net.getLayerId("absent"), -1);
}

TEST(Net, SortsOutputLayersAndKeepsPortsInOrder) {
  const Net net = read(arithmeticModel());
  EXPECT_THAT(net.getUnconnectedOutLayersNames(), ElementsAre("difference", "product", "sum"));
  EXPECT_THAT(
      net.getUnconnectedOutLayers(),
      ElementsAre(net.getLayerId("difference"), net.getLayerId("product"), net.getLayerId("sum")));
  EXPECT_EQ(net.getOutputPorts().at(0).name, "sum");
  EXPECT_EQ(net.getInputPorts().at(1).name, "b");
  EXPECT_THAT(net.getInputPorts().at(1).shape, ElementsAre(-1, 4));
}

TEST(Net, ForwardsTheLastDeclaredOutputByDefault) {
  Net net = read(arithmeticModel());
  net.setInput(cv::Matx14f(1, 2, 3, 4));
  net.setInput(cv::Matx14f(2, 2, 2, 2), "b");
  net.setInput(cv::Mat1f(1, 1, 9.F), "unused");
  EXPECT_THAT(valuesOf(net.forward()), ElementsAre(2, 4, 6, 8));
  EXPECT_THAT(valuesOf(net.forward("subtract")), ElementsAre(-1, 0, 1, 2));
}

TEST(Net, GivesAllOutputsOfALayer) {
  Net net =
      read(OnnxWriter()
               .input("x", {1, 4})
               .node("halves", "Split", {"x"}, {"left", "right"}, OnnxWriter::integer("axis", 1))
               .node("add", "Add", {"left", "right"}, {"y"})
               .output("y", {1, 2}));
  net.setInput(cv::Matx14f(1, 2, 3, 4));
  std::vector<cv::Mat> halves;
  net.forward(halves, "halves");
  ASSERT_EQ(halves.size(), 2);
  EXPECT_THAT(valuesOf(halves[1]), ElementsAre(3, 4));

  std::vector<std::vector<cv::Mat>> byLayer;
  net.forward(byLayer, Strings{"y", "halves"});
  ASSERT_THAT(byLayer, ElementsAre(testing::SizeIs(1), testing::SizeIs(2)));
  EXPECT_THAT(valuesOf(byLayer[0][0]), ElementsAre(4, 6));
  EXPECT_THAT(valuesOf(byLayer[1][0]), ElementsAre(1, 2));
}

TEST(Net, TakesAndFillsUMats) {
  Net net = read(identityModel({1, 2}));
  cv::UMat input;
  cv::Mat(cv::Matx12f(3, 4)).copyTo(input);
  net.setInput(input);
  cv::UMat one;
  std::vector<cv::UMat> all;
  net.forward(one);
  net.forward(all);
  EXPECT_THAT(valuesOf(one.getMat(cv::ACCESS_READ)), ElementsAre(3, 4));
  EXPECT_THAT(valuesOf(all.at(0).getMat(cv::ACCESS_READ)), ElementsAre(3, 4));
}

TEST(Net, WritesIntoAMatOnlyIfItIsPassedBack) {
  Net net = read(identityModel({1, 2}));
  cv::Mat1f input = (cv::Mat1f(1, 2) << 1, 2);
  net.setInput(input);
  input = 7;  // setInput has copied it
  cv::Mat first = net.forward();
  net.setInput(input);
  net.forward();
  EXPECT_THAT(valuesOf(first), ElementsAre(1, 2));

  const cv::Mat alias = first;
  net.forward(first);
  EXPECT_THAT(valuesOf(alias), ElementsAre(7, 7));
}

TEST(SetInput, SubtractsTheMeanThenScales) {
  const std::vector<uchar> bytes{10, 20, 30, 40, 50, 60, 70, 80};
  const cv::Mat blob = cv::Mat(bytes).reshape(1, {2, 2, 1, 2});
  EXPECT_THAT(valuesOf(throughIdentity(identityModel({2, 2, 1, 2}), blob, 0.5, {10, 20})),
              ElementsAre(0, 5, 5, 10, 20, 25, 25, 30));
}

TEST(SetInput, TakesPartOfAMat) {
  const cv::Mat whole = (cv::Mat1f(2, 3) << 1, 2, 3, 4, 5, 6);
  for (const OnnxWriter::Type type : {OnnxWriter::kFloat, OnnxWriter::kInt64}) {
    EXPECT_THAT(valuesOf(throughIdentity(identityModel({2, 2}, type), whole.colRange(1, 3))),
                ElementsAre(2, 3, 5, 6));
  }
}

TEST(SetInput, ConvertsToTheInputsTypeAndGivesFloatsBack) {
  const cv::Mat values = (cv::Mat1d(1, 2) << 3, 200);
  for (const int depth : {CV_8U, CV_16S, CV_32S, CV_16F, CV_32F, CV_64F}) {
    for (const auto type : {OnnxWriter::kFloat, OnnxWriter::kFloat16, OnnxWriter::kUInt8}) {
      cv::Mat input;
      values.convertTo(input, depth);
      const cv::Mat output = throughIdentity(identityModel({1, 2}, type), input);
      ASSERT_EQ(output.type(), CV_32F);
      EXPECT_THAT(valuesOf(output), ElementsAre(3, 200)) << depth << " to " << type;
    }
  }
}

TEST(SetInput, RefusesWhatAnIntegerOrABoolCannotHold) {
  struct Limits {
    int type;  // by ONNX's number
    double least;
    double most;
    double tooLarge;
  };
  for (const auto& [type, least, most, tooLarge] :
       {Limits{2, 0, 255, 256}, Limits{3, -128, 127, 128}, Limits{4, 0, 65535, 65536},
        Limits{5, -32768, 32767, 32768}, Limits{6, -0x1p31, 0x1p30, 0x1p31},
        Limits{7, -0x1p63, 0x1p62, 0x1p63}, Limits{9, 0, 1, 2}, Limits{12, 0, 0x1p31, 0x1p32},
        Limits{13, 0, 0x1p63, 0x1p64}}) {
    SCOPED_TRACE(type);
    Net net = readNetFromONNX(identityModel({1, 2}, static_cast<OnnxWriter::Type>(type)).bytes());
    net.setInput(cv::Matx12d(least, most));
    for (const double bad : {0.5, tooLarge, 2 * least - 4, double{NAN}, double{INFINITY}}) {
      EXPECT_THAT(errorOf([&] { net.setInput(cv::Matx12f(1, bad)); }),
                  HasSubstr("input 'x': element 1 is "))
          << bad;
    }
    EXPECT_THAT(valuesOf(net.forward()), ElementsAre(least, most));
  }
}

TEST(SetInput, ChecksIntegersAfterTheMeanAndTheScale) {
  Net net = readNetFromONNX(identityModel({1, 2}, OnnxWriter::kUInt8).bytes());
  const cv::Mat1b bytes({1, 2}, {10, 30});
  EXPECT_THAT(errorOf([&] { net.setInput(bytes, "", 1, cv::Scalar::all(20)); }),
              HasSubstr("is -10, expected uint8: a whole number from 0 to 255"));
  EXPECT_THAT(errorOf([&] { net.setInput(bytes, "", 0.25); }), HasSubstr("is 2.5"));
  EXPECT_THAT(errorOf([&] { net.setInput(cv::Mat1i({1, 2}, {1, 300})); }), HasSubstr("is 300"));
  net.setInput(bytes, "", 0.7F);
  EXPECT_THAT(valuesOf(net.forward()), ElementsAre(7, 21));
}

TEST(SetInput, LetsTwoAxesStandForVectorsAndScalars) {
  EXPECT_THAT(sizesOf(throughIdentity(identityModel({3}), cv::Mat1f(1, 3, 1.F))),
              ElementsAre(3, 1));
  EXPECT_THAT(sizesOf(throughIdentity(identityModel({}), cv::Mat1f(1, 1, 1.F))), ElementsAre(1, 1));
}

TEST(ReadNet, ReadsFilesAndBuffers) {
  const test::TemporaryFolder folder;
  const std::vector<uchar> bytes = identityModel({1, 2}).bytes();
  const std::string file = folder.write("model.onnx", bytes);
  const std::string bare = folder.write("model", bytes);
  for (Net net :
       {readNet(file), readNet(bare, "", "ONNX"), readNetFromONNX(bare), readNet("onnx", bytes),
        readNetFromONNX(reinterpret_cast<const char*>(bytes.data()), bytes.size())}) {
    net.setInput(cv::Matx12f(3, 4));
    EXPECT_THAT(valuesOf(net.forward()), ElementsAre(3, 4));
  }
}

TEST(Errors, NameAFileThatIsMissingOrCut) {
  const test::TemporaryFolder folder;
  EXPECT_THAT(errorOf([&] { readNet(folder.path("absent.onnx")); }), HasSubstr("absent.onnx"));
  std::vector<uchar> bytes = convolutionalModel().bytes();
  bytes.resize(bytes.size() / 2);
  EXPECT_THAT(errorOf([&] { readNet(folder.write("half.onnx", bytes)); }),
              AllOf(HasSubstr("half.onnx"), HasSubstr("cut")));
  EXPECT_THAT(errorOf([&] { readNet("torch", bytes); }), HasSubstr("'torch'"));
}

TEST(Errors, ListAllUnsupportedOps) {
  const OnnxWriter model = OnnxWriter()
                               .input("x", {1})
                               .node("first", "Frobnicate", {"x"}, {"middle"})
                               .node("second", "Transmogrify", {"middle"}, {"y"})
                               .output("y", {1});
  EXPECT_THAT(errorOf([&] { read(model); }),
              AllOf(HasSubstr("Frobnicate"), HasSubstr("Transmogrify")));
}

TEST(Errors, NameTheCauseAndLeaveTheNetUsable) {
  Net net = read(convolutionalModel());
  const cv::Mat image = randomMat({1, 3, 8, 8}, 1);
  EXPECT_THAT(errorOf([&] { net.forward(); }), HasSubstr("'image'"));
  EXPECT_THAT(errorOf([&] { net.setInput(image, "photo"); }),
              AllOf(HasSubstr("'photo'"), HasSubstr("'image'")));
  EXPECT_THAT(errorOf([&] { net.setInput(cv::Mat()); }), HasSubstr("empty"));
  EXPECT_THAT(errorOf([&] {
                net.setInput(randomMat({1, 5, 8, 8}, 1), "", 1, {1, 2, 3});
              }),
              HasSubstr("mean"));
  EXPECT_THAT(errorOf([&] { net.forceLayerToCpu("absent"); }), HasSubstr("'absent'"));

  net.setInput(randomMat({1, 4, 8, 8}, 1));
  EXPECT_THAT(errorOf([&] { net.forward(); }), AllOf(HasSubstr("conv1"), HasSubstr("[1,4,8,8]")));
  net.setInput(randomMat({3, 8, 8}, 1));
  EXPECT_THAT(errorOf([&] { net.forward(); }), AllOf(HasSubstr("image"), HasSubstr("[3,8,8]")));

  net.setInput(image);
  EXPECT_THAT(errorOf([&] { net.forward("boxes"); }),
              AllOf(HasSubstr("'boxes'"), HasSubstr("features")));
  EXPECT_LT(cv::norm(net.forward(), referenceFor(convolutionalModel(), image)), 1e-4);
}

TEST(Dump, GroupsFusedLayersAndEscapesNames) {
  Net net = read(convolutionalModel());
  EXPECT_THAT(net.dump(), ContainsRegex("label=\"Conv[^\"]*conv1 \\(Conv\\)[^\"]*relu \\(Relu\\)"));
  EXPECT_THAT(net.dump(), HasSubstr("step0 -> step1"));

  Net odd =
      read(OnnxWriter().input("x", {1}).node("a\"];\n\\N&", "Relu", {"x"}, {"y"}).output("y", {1}));
  const test::TemporaryFolder folder;
  odd.dumpToFile(folder.path("plan.dot"));
  EXPECT_THAT(folder.read("plan.dot"), HasSubstr(R"(a\"];\\x0a\\N&amp; (Relu))"));
  EXPECT_THAT(errorOf([&] { odd.dumpToFile(folder.path("absent/plan.dot")); }),
              HasSubstr("absent/plan.dot': No such file"));
}

TEST_P(OnTarget, ProfilesEachLayerButTheFusedOnes) {
  Net net = read(convolutionalModel());
  std::vector<double> ticks;
  EXPECT_EQ(net.getPerfProfile(ticks), 0);
  EXPECT_THAT(ticks, AllOf(testing::SizeIs(net.getLayerNames().size()), Each(0)));

  net.setInput(randomMat({1, 3, 32, 32}, 1));
  net.forward();
  const int64_t total = net.getPerfProfile(ticks);
  EXPECT_EQ(total, std::accumulate(ticks.begin(), ticks.end(), 0.0));
  const auto ticksOf = [&](const char* layer) { return ticks.at(net.getLayerId(layer) - 1); };
  for (const char* layer : {"conv1", "pool", "conv2"}) EXPECT_GT(ticksOf(layer), 0) << layer;
  for (const char* layer : {"norm", "relu", "average"}) EXPECT_EQ(ticksOf(layer), 0) << layer;
}

TEST_P(OnTarget, GivesInnerTensorsUnfused) {
  Net net = read(convolutionalModel());
  const cv::Mat image = randomMat({2, 3, 11, 6}, 1);  // not the declared size
  net.setInput(image);
  const Strings names{"features", "conv1_out", "norm", "conv2_out", "features"};
  std::vector<cv::Mat> outputs;
  net.forward(outputs, names);
  ASSERT_EQ(outputs.size(), names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    EXPECT_TRUE(agrees(outputs[i], referenceFor(convolutionalModel(), image, names[i])))
        << names[i];
  }
}

}  // namespace
}  // namespace saker::dnn
