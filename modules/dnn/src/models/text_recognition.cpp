// TextRecognitionModel.
#include <algorithm>
#include <opencv2/core/cuda.hpp>

#include "inference/mats.hpp"
#include "models/ctc.hpp"
#include "models/model_impl.hpp"
#include "saker/dnn/text.hpp"

namespace saker::dnn {
namespace {

constexpr std::string_view kGreedy = "CTC-greedy";
constexpr std::string_view kBeamSearch = "CTC-prefix-beam-search";

// A row for each step.
cv::Mat1f stepsOf(const cv::Mat& output, const std::string& name) {
  const Shape shape = layoutOf(output).shape;
  require(shape.size() == 3 && (shape[0] == 1 || shape[1] == 1), "expected the output '", name,
          "' to be [steps,1,classes] or [1,steps,classes], found ", shape);
  return output.reshape(1, {output.size[0] * output.size[1], output.size[2]});
}

bool holdsProbabilities(const cv::Mat1f& steps) {
  constexpr double kMostRounding = 0.05;  // of a softmax that is stored as half or 8 bits
  for (int step = 0; step < steps.rows; ++step) {
    if (*std::min_element(steps[step], steps[step] + steps.cols) < 0 ||
        std::abs(cv::sum(steps.row(step))[0] - 1) > kMostRounding) {
      return false;
    }
  }
  return true;
}

std::vector<int> decodeSteps(const cv::Mat1f& steps, const RecognizerSettings& settings) {
  const auto entries = static_cast<int>(settings.vocabulary.size());
  require(entries < steps.cols, "the vocabulary has ", entries, " entries, but the network has ",
          steps.cols - 1, " classes besides the blank");
  const std::vector<int> path = bestPath(steps);
  const int highest = std::ranges::max(path);
  require(highest <= entries, "the network reads class ", highest, " of ", steps.cols - 1,
          ", but the vocabulary has ", entries, " entries");
  if (settings.decodeType == kGreedy) return collapsePath(path);

  cv::Mat1f scores = steps.colRange(0, entries + 1).clone();
  if (holdsProbabilities(steps)) {
    for (float& score : scores) score = std::log(score);
  }
  return searchPrefixes(scores, settings.beamSize,
                        settings.vocPruneSize > 0 ? settings.vocPruneSize : scores.cols);
}

std::vector<cv::Rect> rectanglesOf(cv::InputArrayOfArrays rectangles) {
  std::vector<cv::Mat> lists;
  if (rectangles.isMatVector() || rectangles.kind() == cv::_InputArray::STD_VECTOR_VECTOR) {
    rectangles.getMatVector(lists);
  } else {
    lists = {rectangles.getMat()};
  }
  std::vector<cv::Rect> all;
  for (const cv::Mat& list : lists) {
    if (list.empty()) continue;
    const size_t numbers = list.total() * list.channels();
    require(list.depth() == CV_32S && (list.channels() == 4 || list.cols == 4 || numbers == 4),
            "expected regions as cv::Rect, found ", layoutOf(list).shape, " of ",
            cv::depthToString(list.depth()));
    const cv::Mat dense = list.clone();
    all.insert(all.end(), dense.ptr<cv::Rect>(), dense.ptr<cv::Rect>() + numbers / 4);
  }
  return all;
}

}  // namespace

TextRecognitionModel::TextRecognitionModel() = default;
TextRecognitionModel::TextRecognitionModel(const std::string& model, const std::string& config)
    : Model(model, config) {}
TextRecognitionModel::TextRecognitionModel(const Net& network) : Model(network) {}

TextRecognitionModel& TextRecognitionModel::setDecodeType(const std::string& decodeType) {
  require(decodeType == kGreedy || decodeType == kBeamSearch, "expected the decode type '", kGreedy,
          "' or '", kBeamSearch, "', found '", decodeType, "'");
  impl->recognizer.decodeType = decodeType;
  return *this;
}

const std::string& TextRecognitionModel::getDecodeType() const {
  return impl->recognizer.decodeType;
}

TextRecognitionModel& TextRecognitionModel::setDecodeOptsCTCPrefixBeamSearch(int beamSize,
                                                                             int vocPruneSize) {
  require(beamSize > 0, "expected a beam size of at least 1, found ", beamSize);
  impl->recognizer.beamSize = beamSize;
  impl->recognizer.vocPruneSize = vocPruneSize;
  return *this;
}

TextRecognitionModel& TextRecognitionModel::setVocabulary(
    const std::vector<std::string>& vocabulary) {
  impl->recognizer.vocabulary = vocabulary;
  return *this;
}

const std::vector<std::string>& TextRecognitionModel::getVocabulary() const {
  return impl->recognizer.vocabulary;
}

std::string TextRecognitionModel::recognize(cv::InputArray frame) const {
  const RecognizerSettings& settings = impl->recognizer;
  require(!settings.vocabulary.empty(), "the model has no vocabulary: call setVocabulary");
  const cv::Mat output = impl->onlyOutput(frame);
  std::string line;
  for (const int read : decodeSteps(stepsOf(output, impl->outputNames[0]), settings)) {
    line += settings.vocabulary[read - 1];
  }
  return line;
}

void TextRecognitionModel::recognize(cv::InputArray frame, cv::InputArrayOfArrays roiRects,
                                     std::vector<std::string>& results) const {
  const std::vector<cv::Rect> regions = rectanglesOf(roiRects);
  results.clear();
  if (regions.empty()) results.push_back(recognize(frame));
  const cv::Rect whole({}, frame.size());
  for (const cv::Rect& region : regions) {
    require(!region.empty() && (region & whole) == region, "expected regions inside the frame of ",
            whole.width, "x", whole.height, ", found one of ", region.width, "x", region.height,
            " at (", region.x, ", ", region.y, ")");
    results.push_back(frame.isGpuMat() ? recognize(frame.getGpuMat()(region))
                                       : recognize(frame.getMat()(region)));
  }
}

}  // namespace saker::dnn
