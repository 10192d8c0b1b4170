// Shows results, on a photo and on the terminal.
#include "common/drawing.hpp"

#include <cstdio>
#include <opencv2/imgproc.hpp>

#include "common/class_names.hpp"

namespace samples {
namespace {

constexpr float kMaskThreshold = 0.5F;
constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;

// Light enough for black text; neighbouring labels get distant hues.
cv::Scalar colourOf(int label) {
  cv::Mat3b pixel(1, 1, cv::Vec3b((static_cast<unsigned>(label) * 67 + 60) % 180, 170, 255));
  cv::cvtColor(pixel, pixel, cv::COLOR_HSV2BGR);
  return pixel(0, 0);
}

cv::Rect visiblePart(const cv::Rect2d& box, const cv::Mat& image) {
  return cv::Rect(box & cv::Rect2d(0, 0, image.cols, image.rows)) & cv::Rect({}, image.size());
}

void drawMask(cv::Mat& image, const Detection& detection) {
  const cv::Rect area = visiblePart(detection.box, image);
  if (detection.mask.empty() || area.empty()) return;
  // Only the visible part is sampled, from pixel centre to pixel centre.
  const cv::Rect2d& box = detection.box;
  const double across = detection.mask.cols / box.width;
  const double down = detection.mask.rows / box.height;
  const cv::Matx23d toMask(across, 0, (area.x + 0.5 - box.x) * across - 0.5,  //
                           0, down, (area.y + 0.5 - box.y) * down - 0.5);
  cv::Mat probabilities;
  cv::warpAffine(detection.mask, probabilities, toMask, area.size(),
                 cv::INTER_LINEAR | cv::WARP_INVERSE_MAP, cv::BORDER_REPLICATE);
  tint(image(area), probabilities > kMaskThreshold, detection.label);
}

int strokeFor(const cv::Mat& image) {
  return std::max(1, cvRound(std::max(image.cols, image.rows) / 800.0));
}

void drawBox(cv::Mat& image, const Detection& detection) {
  const cv::Rect box = visiblePart(detection.box, image);
  if (!box.empty()) cv::rectangle(image, box, colourOf(detection.label), 2 * strokeFor(image));
}

void drawCaption(cv::Mat& image, const Detection& detection, const std::string& name) {
  const cv::Rect box = visiblePart(detection.box, image);
  if (box.empty()) return;
  const int thickness = strokeFor(image);
  const std::string caption = cv::format("%s %.2f", name.c_str(), detection.score);
  const double fontScale = 0.5 * thickness;
  const int margin = 4 * thickness;
  const cv::Size text = cv::getTextSize(caption, kFont, fontScale, thickness, nullptr);
  cv::Rect tag(box.tl(), text + cv::Size(2 * margin, 2 * margin));
  tag.x = std::max(0, std::min(tag.x - thickness, image.cols - tag.width));
  if (tag.y >= tag.height) tag.y -= tag.height;
  cv::rectangle(image, tag, colourOf(detection.label), cv::FILLED);
  cv::putText(image, caption, tag.tl() + cv::Point(margin, margin + text.height - thickness), kFont,
              fontScale, {}, thickness, cv::LINE_AA);
}

}  // namespace

void tint(cv::Mat image, const cv::Mat& where, int label) {
  const cv::Mat blended = image * 0.5 + colourOf(label) * 0.5;
  blended.copyTo(image, where);
}

void drawDetections(cv::Mat& image, const Detections& detections,
                    const std::vector<std::string>& classNames) {
  for (const Detection& detection : detections) drawMask(image, detection);
  for (const Detection& detection : detections) drawBox(image, detection);
  // Backwards, so that the first ends up on top.
  for (size_t i = detections.size(); i-- > 0;) {
    drawCaption(image, detections[i], nameOfLabel(detections[i].label, classNames));
  }
}

void printDetections(const Detections& detections, const std::vector<std::string>& classNames) {
  if (detections.empty()) std::printf("Nothing found\n");
  for (const auto& [label, score, box, mask] : detections) {
    std::printf("%-16s %.2f  (%d,%d)-(%d,%d)\n", nameOfLabel(label, classNames).c_str(), score,
                cvRound(box.x), cvRound(box.y), cvRound(box.br().x), cvRound(box.br().y));
  }
}

}  // namespace samples
