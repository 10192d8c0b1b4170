// FaceDetectorYN: YuNet (Wu et al., 2023), with either of its heads.
#include <algorithm>

#include "inference/mats.hpp"
#include "models/model_impl.hpp"
#include "saker/dnn/face.hpp"
#include "saker/dnn/nms.hpp"
#include "saker/dnn/read.hpp"

namespace saker::dnn {
namespace {

constexpr int kLandmarks = 5;

// A row of the result.
struct Face {
  cv::Rect2f box;
  std::array<cv::Point2f, kLandmarks> landmarks;
  float score = 0;
};
constexpr int kFaceValues = 15;
static_assert(sizeof(Face) == kFaceValues * sizeof(float));

cv::Rect2f centredOn(cv::Point2f centre, cv::Size2f size) {
  return {centre - cv::Point2f(size) / 2, size};
}

float faceScore(float ofClass, float ofBox) {
  return std::sqrt(std::clamp(ofClass, 0.F, 1.F) * std::clamp(ofBox, 0.F, 1.F));
}

// The output `name` of the last forward, with a row for each candidate.
class FaceOutputs {
 public:
  FaceOutputs(Net& net, Names names) : names_(std::move(names)) { net.forward(mats_, names_); }

  cv::Mat1f rows(const std::string& name, int count, int width) const {
    const cv::Mat& mat = mats_[std::ranges::find(names_, name) - names_.begin()];
    checkOutput(mat, name);
    require(mat.size[mat.dims - 1] == width && mat.total() == static_cast<size_t>(count) * width,
            "expected the output '", name, "' to be ", Shape{count, width}, ", found ",
            layoutOf(mat).shape);
    return mat.reshape(1, {count, width});
  }

 private:
  Names names_;
  std::vector<cv::Mat> mats_;
};

// The head of 2023 has one candidate for each cell at these strides.
constexpr std::array kCellStrides{8, 16, 32};

Names cellOutputNames() {
  Names names;
  for (const char* kind : {"cls_", "obj_", "bbox_", "kps_"}) {
    for (const int stride : kCellStrides) names.push_back(text(kind, stride));
  }
  return names;
}

std::vector<Face> facesOfCells(const FaceOutputs& outputs, cv::Size input, float leastScore) {
  std::vector<Face> faces;
  for (const int stride : kCellStrides) {
    const cv::Size grid = input / stride;
    const cv::Mat1f classes = outputs.rows(text("cls_", stride), grid.area(), 1);
    const cv::Mat1f objects = outputs.rows(text("obj_", stride), grid.area(), 1);
    const cv::Mat1f boxes = outputs.rows(text("bbox_", stride), grid.area(), 4);
    const cv::Mat1f points = outputs.rows(text("kps_", stride), grid.area(), 2 * kLandmarks);
    for (int i = 0; i < grid.area(); ++i) {
      Face face{.score = faceScore(classes(i), objects(i))};
      if (face.score < leastScore) continue;
      const cv::Point cell(i % grid.width, i / grid.width);
      const auto place = [&](const float* offset) {
        return (cv::Point2f(cell) + cv::Point2f(offset[0], offset[1])) * stride;
      };
      face.box = centredOn(place(boxes[i]),
                           {std::exp(boxes(i, 2)) * stride, std::exp(boxes(i, 3)) * stride});
      for (int k = 0; k < kLandmarks; ++k) face.landmarks[k] = place(points[i] + 2 * k);
      faces.push_back(face);
    }
  }
  return faces;
}

// The older head, which OpenCV read up to 4.7, has square priors as in SSD.
Names priorOutputNames() { return {"loc", "conf", "iou"}; }

struct FacePrior {
  cv::Point2f centre;
  float side = 0;
};

std::vector<FacePrior> facePriorsOf(cv::Size input) {
  const std::array<std::vector<float>, 4> sidesByLevel{
      {{10, 16, 24}, {32, 48}, {64, 96}, {128, 192, 256}}};
  std::vector<FacePrior> priors;
  int stride = 8;
  for (const std::vector<float>& sides : sidesByLevel) {
    // The first layer halves the image and rounds up, and the pools round down.
    const cv::Size grid = (input + cv::Size(1, 1)) / stride;
    for (int i = 0; i < grid.area(); ++i) {
      const cv::Point cell(i % grid.width, i / grid.width);
      for (const float side : sides) {
        priors.push_back({(cv::Point2f(cell) + cv::Point2f(0.5F, 0.5F)) * stride, side});
      }
    }
    stride *= 2;
  }
  return priors;
}

std::vector<Face> facesOfPriors(const FaceOutputs& outputs, cv::Size input, float leastScore) {
  constexpr float kVariance = 0.1F;
  constexpr float kVarianceOfHeight = 0.2F;
  const std::vector<FacePrior> priors = facePriorsOf(input);
  const auto count = static_cast<int>(priors.size());
  const cv::Mat1f offsets = outputs.rows("loc", count, 4 + 2 * kLandmarks);
  const cv::Mat1f classes = outputs.rows("conf", count, 2);
  const cv::Mat1f overlaps = outputs.rows("iou", count, 1);
  std::vector<Face> faces;
  for (int i = 0; i < count; ++i) {
    Face face{.score = faceScore(classes(i, 1), overlaps(i))};
    if (face.score < leastScore) continue;
    const FacePrior& prior = priors[i];
    const auto place = [&](const float* offset) {
      return prior.centre + cv::Point2f(offset[0], offset[1]) * kVariance * prior.side;
    };
    face.box =
        centredOn(place(offsets[i]), {std::exp(offsets(i, 2) * kVariance) * prior.side,
                                      std::exp(offsets(i, 3) * kVarianceOfHeight) * prior.side});
    for (int k = 0; k < kLandmarks; ++k) face.landmarks[k] = place(offsets[i] + 4 + 2 * k);
    faces.push_back(face);
  }
  return faces;
}

struct FaceHead {
  Names (*outputNames)();
  std::vector<Face> (*decode)(const FaceOutputs& outputs, cv::Size input, float leastScore);
  int sideMultiple;  // that images are padded to
};

FaceHead faceHeadOf(const Net& net) {
  const Names declared = net.getUnconnectedOutLayersNames();
  for (const FaceHead head : {FaceHead{cellOutputNames, facesOfCells, kCellStrides.back()},
                              FaceHead{priorOutputNames, facesOfPriors, 1}}) {
    const auto isDeclared = [&](const std::string& name) {
      return std::ranges::count(declared, name) > 0;
    };
    if (std::ranges::all_of(head.outputNames(), isDeclared)) return head;
  }
  std::string found;
  for (const std::string& name : declared) found += text(" '", name, "'");
  fail("expected YuNet's outputs 'cls_8' to 'kps_32', or 'loc', 'conf' and 'iou'; found", found);
}

class YuNet final : public FaceDetectorYN {
 public:
  YuNet(const Net& net, cv::Size size, float leastScore, float mostOverlap, int candidates)
      : model_(net),
        head_(faceHeadOf(net)),
        size_(size),
        leastScore_(leastScore),
        mostOverlap_(mostOverlap),
        candidates_(candidates) {}

  void setInputSize(const cv::Size& size) override { size_ = size; }
  cv::Size getInputSize() override { return size_; }
  void setScoreThreshold(float threshold) override { leastScore_ = threshold; }
  float getScoreThreshold() override { return leastScore_; }
  void setNMSThreshold(float threshold) override { mostOverlap_ = threshold; }
  float getNMSThreshold() override { return mostOverlap_; }
  void setTopK(int count) override { candidates_ = count; }
  int getTopK() override { return candidates_; }

  int detect(cv::InputArray image, cv::OutputArray faces) override {
    if (image.empty()) {
      faces.release();
      return 0;
    }
    require(image.size() == size_, "expected an image of ", size_.width, "x", size_.height,
            ", found ", image.cols(), "x", image.rows(), ": call setInputSize");
    require(image.channels() == 3, "expected an image of 3 channels, found ", image.channels());
    std::vector<Face> kept = suppressed(candidatesIn(image));
    cv::Mat1f(static_cast<int>(kept.size()), kFaceValues, reinterpret_cast<float*>(kept.data()))
        .copyTo(faces);
    return 1;
  }

 private:
  std::vector<Face> candidatesIn(cv::InputArray image) {
    const Turns::Turn turn = detail::Access::takeTurn(model_.net);
    const auto roundUp = [&](int side) {
      return static_cast<int>(cv::alignSize(side, head_.sideMultiple));
    };
    const cv::Size padded(roundUp(size_.width), roundUp(size_.height));
    model_.setSize(padded);
    if (padded == size_) {
      model_.setFrame(image);
    } else {
      cv::copyMakeBorder(image, padded_, 0, padded.height - size_.height, 0,
                         padded.width - size_.width, cv::BORDER_CONSTANT | cv::BORDER_ISOLATED);
      model_.setFrame(padded_);
    }
    return head_.decode(FaceOutputs(model_.net, head_.outputNames()), padded, leastScore_);
  }

  std::vector<Face> suppressed(const std::vector<Face>& faces) const {
    std::vector<cv::Rect2d> boxes;
    std::vector<float> scores;
    for (const Face& face : faces) {
      // In whole pixels, as OpenCV compares them.
      boxes.emplace_back(std::trunc(face.box.x), std::trunc(face.box.y), std::trunc(face.box.width),
                         std::trunc(face.box.height));
      scores.push_back(face.score);
    }
    std::vector<int> places;
    NMSBoxes(boxes, scores, leastScore_, mostOverlap_, places, 1, candidates_);
    std::vector<Face> kept;
    kept.reserve(places.size());
    for (const int place : places) kept.push_back(faces[place]);
    return kept;
  }

  Model::Impl model_;
  FaceHead head_;
  cv::Size size_;
  float leastScore_;
  float mostOverlap_;
  int candidates_;
  cv::Mat padded_;
};

}  // namespace

FaceDetectorYN::~FaceDetectorYN() = default;

cv::Ptr<FaceDetectorYN> FaceDetectorYN::create(const cv::String& model, const cv::String& config,
                                               const cv::Size& input_size, float score_threshold,
                                               float nms_threshold, int top_k, int backend_id,
                                               int target_id) {
  return cv::makePtr<YuNet>(preferring(readNet(model, config), backend_id, target_id), input_size,
                            score_threshold, nms_threshold, top_k);
}

cv::Ptr<FaceDetectorYN> FaceDetectorYN::create(const cv::String& framework,
                                               const std::vector<uchar>& bufferModel,
                                               const std::vector<uchar>& bufferConfig,
                                               const cv::Size& input_size, float score_threshold,
                                               float nms_threshold, int top_k, int backend_id,
                                               int target_id) {
  return cv::makePtr<YuNet>(
      preferring(readNet(framework, bufferModel, bufferConfig), backend_id, target_id), input_size,
      score_threshold, nms_threshold, top_k);
}

}  // namespace saker::dnn
