// Where a Predictor's settings come from: metadata, the files beside a model, and class lists.
#include <filesystem>

#include "core/error.hpp"
#include "fixtures.hpp"

namespace saker::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// Its logits are the means of the input's channels.
OnnxWriter meansModel(int64_t side) {
  return OnnxWriter()
      .input("pixel_values", {-1, 3, side, side})
      .node("mean", "ReduceMean", {"pixel_values"}, {"logits"},
            OnnxWriter::integers("axes", {2, 3}) + OnnxWriter::integer("keepdims", 0))
      .output("logits", {-1, 3});
}

TEST(Settings, ComeFromMetadataAndOutlastAnEngineFile) {
  const TemporaryFolder folder;
  folder.write("preprocessor_config.json", bytesOf("of another model"));
  engineOf(smallYolo(Task::Pose)).save(folder.path("pose.saker"));
  const PredictorOptions options =
      Predictor(folder.path("pose.saker"), {}, {.device = Device::Cpu}).options();
  EXPECT_EQ(options.task, Task::Pose);
  EXPECT_EQ(options.fit, Fit::Letterbox);
  EXPECT_EQ(options.thresholds.iou, 0.7F);
  EXPECT_THAT(options.classNames, ElementsAre("cat", "dog's bed", R"(a\b: 'c' "d")"));
}

TEST(Settings, OfAHeadWithoutMetadataComeFromItsGraph) {
  for (const Task task : {Task::Detect, Task::Segment, Task::Pose, Task::Obb}) {
    std::vector<unsigned char> bytes = smallYolo(task).bytes();
    for (const std::string key : {"task", "names", "kpt_shape"})
      *std::search(bytes.begin(), bytes.end(), key.begin(), key.end()) = '_';
    const Engine bare = Engine::fromMemory("onnx", std::string(bytes.begin(), bytes.end()),
                                           {.device = Device::Cpu});
    PredictorOptions options{.thresholds = {0.6F, 0.4F}};
    if (task == Task::Pose || task == Task::Obb) {
      EXPECT_THAT(errorOf([&] { Predictor{bare}; }), HasSubstr("give the option 'task'"));
      options.task = task;
    }
    const cv::Mat image = sceneOf({80, 60}, 1);
    expectTheSame(Predictor(bare, options).predict(image),
                  Predictor(engineOf(smallYolo(task)), options).predict(image));
  }
}

TEST(Settings, ComeFromHuggingFacesFiles) {
  const TemporaryFolder folder;
  std::filesystem::create_directory(folder.path("onnx"));
  const std::string model = folder.write("onnx/model.onnx", meansModel(-1).bytes());
  folder.write(
      "config.json",
      bytesOf(
          R"({"architectures": ["ResNetForImageClassification"], "id2label": {"2": "blue", "0": "red", "1": "green"}})"));
  const auto withProcessor = [&](const std::string& entries) {
    folder.write("preprocessor_config.json",
                 bytesOf("\xEF\xBB\xBF{" + entries +
                         R"(, "image_mean": [0.5, 0.25, 0], "image_std": [0.5, 0.25, 1]})"));
    return Predictor(model, {}, {.device = Device::Cpu});
  };
  // The crop leaves out the white frame.
  cv::Mat3b image(100, 100, cv::Vec3b::all(255));
  image({10, 10, 80, 80}) = cv::Vec3b(51, 102, 0);
  const Predictor cropping =
      withProcessor(R"("size": {"shortest_edge": 16}, "crop_pct": 0.5, "resample": 3)");
  const Prediction found = cropping.predict(image);
  const double sum = std::exp(-1) + std::exp(0.6) + std::exp(0.2);
  EXPECT_THAT(found.scores,
              testing::Pointwise(testing::FloatNear(1e-5),
                                 {std::exp(-1) / sum, std::exp(0.6) / sum, std::exp(0.2) / sum}));
  EXPECT_THAT(found.objects, ElementsAre(testing::Field(&Object::name, "green"),
                                         testing::Field(&Object::name, "blue"), testing::_));
  EXPECT_EQ(cropping.options().interpolation, Interpolation::AntialiasedCubic);

  const auto blobFor = [&](const std::string& entries, cv::Size size) {
    const Shape shape =
        Preprocessor(withProcessor(entries).engine())(cv::Mat3b::zeros(size).operator cv::Mat())[0]
            .shape();
    return cv::Size(static_cast<int>(shape[3]), static_cast<int>(shape[2]));
  };
  EXPECT_EQ(blobFor(R"("size": {"height": 20, "width": 30})", {640, 480}), cv::Size(30, 20));
  EXPECT_EQ(blobFor(R"("size": 256, "do_center_crop": true, "crop_size": 224)", {640, 480}),
            cv::Size(224, 224));
  EXPECT_EQ(blobFor(R"("size": {"shortest_edge": 800, "longest_edge": 1333})", {640, 480}),
            cv::Size(1066, 800));
  EXPECT_EQ(blobFor(R"("size": 800, "max_size": 1333)", {1080, 1920}), cv::Size(750, 1333));
  EXPECT_EQ(
      blobFor(R"("size": 518, "keep_aspect_ratio": true, "ensure_multiple_of": 14)", {640, 480}),
      cv::Size(686, 518));
  EXPECT_THAT(errorOf([&] { withProcessor(R"("size": -3)"); }),
              AllOf(HasSubstr("preprocessor_config.json"), HasSubstr("-3")));
}

TEST(Settings, FollowWhatAProcessorDoesBeyondItsFile) {
  const TemporaryFolder folder;
  const std::string model = folder.write("a.onnx", meansModel(-1).bytes());
  const auto with = [&](const std::string& kind, const std::string& entries,
                        const PredictorOptions& options = {}) {
    folder.write("preprocessor_config.json",
                 bytesOf(R"({"image_mean": 0.5, "image_std": 0.25, "image_processor_type": ")" +
                         kind + R"(ImageProcessor", )" + entries + "}"));
    return Predictor(model, options, {.device = Device::Cpu});
  };
  const auto valueOfWhite = [](const Predictor& predictor) {
    return (255 - (*predictor.options().mean)[0]) * (*predictor.options().scale)[0];
  };
  EXPECT_NEAR(valueOfWhite(with("ViT", R"("size": 8)")), 2, 1e-9);
  EXPECT_NEAR(valueOfWhite(with("MobileViT", R"("size": 8)")), 1, 1e-9);
  EXPECT_NEAR(valueOfWhite(with("EfficientNet", R"("size": 8, "include_top": true)")), 8, 1e-9);
  EXPECT_NEAR(valueOfWhite(with("EfficientNet",
                                R"("size": 8, "include_top": false, "rescale_offset": true)")),
              -2, 1e-9);

  // A crop of 7/8 leaves out the red frame, so that the channels' means are equal.
  cv::Mat3b image(256, 256, cv::Vec3b(0, 0, 255));
  image({12, 12, 232, 232}) = cv::Vec3b::all(0);
  const auto redScore = [&](const Predictor& each) { return each.predict(image).scores[0]; };
  const std::string sizes = R"("size": {"shortest_edge": 224}, "crop_size": 224)";
  EXPECT_GT(redScore(with("Bit", sizes)), 0.4);
  EXPECT_NEAR(redScore(with("Levit", sizes)), 1 / 3.0, 1e-5);
  const PredictorOptions ofFamily{.family = "mobilenet"};
  EXPECT_NEAR(redScore(with("Bit", sizes, ofFamily)), 1 / 3.0, 1e-5);

  const std::string padded = R"("size": {"shortest_edge": 224}, "crop_size": 256)";
  EXPECT_THAT(errorOf([&] { with("Perceiver", sizes); }), HasSubstr("give the options"));
  EXPECT_THAT(errorOf([&] { with("MobileViT", padded); }), HasSubstr("give the options"));
  EXPECT_EQ(with("MobileViT", padded, {.size = cv::Size(8, 8), .fit = Fit::Stretch, .scale = 1})
                .options()
                .fit,
            Fit::Stretch);
}

TEST(Settings, IgnoreAnotherProgramsConfig) {
  const TemporaryFolder folder;
  folder.write("config.json", bytesOf("{port: 80,}"));
  const Predictor predictor(folder.write("a.onnx", meansModel(8).bytes()), {.scale = 1},
                            {.device = Device::Cpu});
  EXPECT_EQ(predictor.task(), Task::Classify);
}

TEST(Settings, ThatCannotBeKnownAreAskedFor) {
  const auto errorFor = [](const OnnxWriter& model, const PredictorOptions& options) {
    return errorOf<cv::Exception>([&] { Predictor(engineOf(model), options); });
  };
  EXPECT_THAT(errorFor(meansModel(8), {}), HasSubstr("give the options 'mean' and 'scale'"));
  EXPECT_THAT(errorFor(meansModel(-1), {.scale = 1}), HasSubstr("give the option 'size'"));
  EXPECT_THAT(errorFor(meansModel(8), {.family = "resnet"}), HasSubstr("imagenet"));
  EXPECT_THAT(errorFor(meansModel(8), {.task = Task::Depth, .scale = 1}),
              HasSubstr("one map of depths, found [1,3]"));
  EXPECT_THAT(errorFor(meansModel(8), {.classNames = {"a", "b"}, .scale = 1}),
              HasSubstr("has 2 names, but the model has 3 classes"));
  EXPECT_THAT(errorFor(smallYolo(Task::Segment), {.classNames = readClassNames("coco")}),
              HasSubstr("has 80 names, but the model has 3"));
  EXPECT_THAT(errorFor(meansModel(8).input("text", {1, 8}), {}), HasSubstr("the input 'text'"));
  const Predictor fromOne(engineOf(meansModel(8)), {.classNames = {"", "a", "b", "c"}, .scale = 1});
  EXPECT_THAT(fromOne.options().classNames, ElementsAre("a", "b", "c"));
}

std::vector<std::string> namesIn(const std::string& file, const std::string& contents) {
  const TemporaryFolder folder;
  return readClassNames(folder.write(file, bytesOf(contents)));
}

TEST(ClassLists, ComeInEveryUsualForm) {
  const std::vector<std::pair<std::string, std::string>> files{
      {"a.names", "cat\nhot dog, large\nC# book"},
      {"a.txt", "\"cat\",\n'hot dog, large',\n\"C# book\"\n"},
      {"a.txt", "\xEF\xBB\xBF# pets\r\n\r\n\tcat \r\nhot dog, large\r\n  # others\r\nC# book\r\n"},
      {"synset.txt", "n02121808 cat\nn07697537 hot dog, large\nn02870880 C# book\n"},
      {"a.txt", "0 cat\n1: hot dog, large\n2\tC# book\n"},
      {"a.txt", "{0: 'cat',\n 1: 'hot dog, large',\n 2: \"C# book\"}"},
      {"data.yaml", "path: ../x\nnames:\n  2: C# book\n  0: cat  # a pet\n  1: hot dog, large\n"},
      {"data.YML", "nc: 3\nnames: ['cat', 'hot dog, large',\n  C# book]\n"},
      {"a.json", R"(["cat", "hot dog, large", "C# book"])"},
      {"a.json",
       R"({"1": ["n07697537", "hot dog, large"], "0": ["n02121808", "cat"], "2": ["n0", "C# book"]})"},
      {"a.json", R"({"cat": 0, "C# book": 2, "hot dog, large": 1})"},
      {"a.json",
       R"({"images": [], "categories": [{"id": 1, "name": "hot dog, large"}, {"id": 0, "name": "cat"}, {"id": 2, "name": "C# book"}]})"},
      {"a.csv", "id,name\n2,C# book\n0,cat\n\n1,\"hot dog, large\"\n"},
      {"a.csv",
       "Our classes;;\nName;Colour;Class ID\ncat;red;0\nhot dog, large;blue;1\nC# book;;2\n"},
      {"a.csv", "cat,0\n\"hot dog, large\",1\nC# book,2"},
      {"a.csv", "/m/01yrx,cat\n/m/01b9xk,\"hot dog, large\"\n/m/0bt_c3,C# book\n"},
      {"a.csv", "cat,\"hot dog, large\",C# book\n"},
      {"a.pbtxt",
       "item { id: 0 name: 'cat' }  # a pet\nitem {\n name: \"/m/01b9xk\"\n id: 1\n display_name: "
       "\"hot dog, large\"\n"
       " keypoints { id: 7 label: 'end' }\n}\nitem: { label: 2, name: 'C# book' }"},
  };
  for (const auto& [file, contents] : files) {
    EXPECT_THAT(namesIn(file, contents), ElementsAre("cat", "hot dog, large", "C# book"))
        << contents;
  }
}

TEST(ClassLists, KeepGapsAndNumbersInNames) {
  EXPECT_THAT(namesIn("a.txt", "cat\n\ndog"), ElementsAre("cat", "", "dog"));
  EXPECT_THAT(namesIn("a.pbtxt", "item {id: 1 name: 'cat'} item {id: 3 name: 'dog'}"),
              ElementsAre("", "cat", "", "dog"));
  EXPECT_THAT(namesIn("a.txt", "0\n1\n2"), ElementsAre("0", "1", "2"));
  EXPECT_THAT(namesIn("a.txt", "1 euro\n2 euros\n50 cents"),
              ElementsAre("1 euro", "2 euros", "50 cents"));
  EXPECT_THAT(namesIn("a.yaml", "names: [no, 007, 1.10, null]"),
              ElementsAre("no", "007", "1.10", ""));
  EXPECT_THAT(namesIn("a.txt", "\xFF\xFE\x3E\xD8\x85\xDD"), ElementsAre("\U0001F985"));
  EXPECT_EQ(readClassNames("coco").at(41), "cup");
  EXPECT_EQ(readClassNames("coco-91").at(47), "cup");
  EXPECT_EQ(readClassNames("voc").at(15), "person");
}

TEST(ClassLists, ThatAreWrongSayWhy) {
  const std::vector<std::array<std::string, 3>> files{
      {"a.txt", " \n", "no names"},
      {"a.txt", {'a', '\0'}, "binary"},
      {"a.txt", "caf\xE9", "save it as UTF-8"},
      {"a.json", "[\"cat\",", "not valid JSON"},
      {"a.json", R"({"99999999999": "cat"})", "found 99999999999"},
      {"a.yaml", "nc: 3\nnames: [a, b]", "2 names, but its nc is 3"},
      {"a.yaml", "train: images", "expected 'names'"},
      {"a.yaml", "names: &a [*a]", "too deep"},
      {"a.csv", "id,name\n1,cat\n1,dog", "class 1 is named twice"},
      {"a.csv", "cat,Katze\ndog,Hund", "which column"},
      {"a.pbtxt", "item { id: 1 }", "lacks its id or its name"},
      {"a.pbtxt", "node { name: 'conv' }", "expected an item"},
  };
  for (const auto& entry : files) {
    EXPECT_THAT(errorOf<cv::Exception>([&] { namesIn(entry[0], entry[1]); }),
                AllOf(HasSubstr(entry[0]), HasSubstr(entry[2])));
  }
}

}  // namespace
}  // namespace saker::test
