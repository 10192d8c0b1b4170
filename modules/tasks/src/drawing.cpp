// Shows a prediction on its image.
#include <algorithm>
#include <opencv2/imgproc.hpp>

#include "core/error.hpp"
#include "core/letters.hpp"
#include "saker/prediction.hpp"

namespace saker {
namespace {

constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;
constexpr float kVisibleScore = 0.5F;

// Between COCO's 17 points: the face, the trunk, the arms and the legs.
constexpr size_t kCocoPoints = 17;
constexpr std::pair<int, int> kLimbs[] = {{0, 1},   {0, 2},   {1, 3},   {2, 4},  {5, 6}, {5, 11},
                                          {6, 12},  {11, 12}, {5, 7},   {7, 9},  {6, 8}, {8, 10},
                                          {11, 13}, {13, 15}, {12, 14}, {14, 16}};

// Neighbouring classes get distant hues, and the eighth after one,
// whose hue is near, another saturation.
cv::Scalar colourOfClass(int label) {
  const auto number = static_cast<unsigned>(label);
  const cv::Vec2b shades[] = {{170, 255}, {255, 210}, {90, 255}};
  const cv::Vec2b& shade = shades[number / 8 % 3];
  cv::Mat3b pixel(1, 1, cv::Vec3b((number * 67 + 60) % 180, shade[0], shade[1]));
  cv::cvtColor(pixel, pixel, cv::COLOR_HSV2BGR);
  return pixel(0, 0);
}

int strokeFor(const cv::Mat& image) {
  return std::max(1, cvRound(std::max(image.cols, image.rows) / 800.0));
}

void tintMask(cv::Mat& image, const Object& object) {
  if (object.mask.empty()) return;
  const cv::Mat area = image(object.mask.area);
  const cv::Mat blended = area * 0.5 + colourOfClass(object.classId) * 0.5;
  blended.copyTo(area, object.mask.toMat());
}

void drawShape(cv::Mat& image, const Object& object) {
  const cv::Scalar colour = colourOfClass(object.classId);
  const int stroke = 2 * strokeFor(image);
  const auto line = [&](cv::Point2f from, cv::Point2f to) {
    cv::line(image, from, to, colour, stroke, cv::LINE_AA);
  };
  if (object.corners.empty()) cv::rectangle(image, cv::Rect(object.box), colour, stroke);
  for (size_t i = 0; i < object.corners.size(); ++i)
    line(object.corners[i], object.corners[(i + 1) % object.corners.size()]);
  const std::vector<Keypoint>& points = object.points;
  for (const auto& [from, to] : kLimbs) {
    if (points.size() != kCocoPoints ||
        std::min(points[from].score, points[to].score) < kVisibleScore)
      continue;
    line({points[from].x, points[from].y}, {points[to].x, points[to].y});
  }
  for (const Keypoint& point : points) {
    if (point.score < kVisibleScore) continue;
    cv::circle(image, cv::Point2f(point.x, point.y), 2 * stroke, cv::Scalar::all(255), cv::FILLED,
               cv::LINE_AA);
    cv::circle(image, cv::Point2f(point.x, point.y), stroke, colour * 0.5, cv::FILLED, cv::LINE_AA);
  }
}

// Above `corner` if it `rises` and there is room. Gives the corner for a caption below it.
cv::Point drawCaption(cv::Mat& image, const Object& object, cv::Point corner, bool rises) {
  // The font has ASCII alone.
  const bool isLegible = !object.name.empty() &&
                         std::ranges::any_of(object.name, [](char letter) { return letter > ' '; });
  const std::string name = isLegible
                               ? object.name.substr(0, std::min<size_t>(object.name.find(','), 40))
                               : text("class ", object.classId);
  const std::string caption = cv::format("%s %.2f", name.c_str(), object.score);
  const int thickness = strokeFor(image);
  const double fontScale = 0.5 * thickness;
  const int margin = 4 * thickness;
  const cv::Size size = cv::getTextSize(caption, kFont, fontScale, thickness, nullptr);
  cv::Rect tag(corner, size + cv::Size(2 * margin, 2 * margin));
  tag.x = std::max(0, std::min(tag.x - thickness, image.cols - tag.width));
  if (rises && tag.y >= tag.height) tag.y -= tag.height;
  const cv::Scalar colour = colourOfClass(object.classId);
  const bool isDark = colour.dot({0.114, 0.587, 0.299}) < 125;
  cv::rectangle(image, tag, colour, cv::FILLED);
  cv::putText(image, caption, tag.tl() + cv::Point(margin, margin + size.height - thickness), kFont,
              fontScale, cv::Scalar::all(isDark ? 255 : 0), thickness, cv::LINE_AA);
  return {corner.x, tag.br().y};
}

void paintDepth(cv::Mat& image, const cv::Mat& depth) {
  const cv::Mat isKnown = depth >= -INFINITY;
  cv::Mat levels = cv::Mat::zeros(depth.size(), CV_8U);
  cv::normalize(depth, levels, 0, UINT8_MAX, cv::NORM_MINMAX, CV_8U, isKnown);
  cv::Mat colours;
  cv::applyColorMap(levels, colours, cv::COLORMAP_INFERNO);
  colours.copyTo(image, isKnown);
}

}  // namespace

void draw(const Prediction& prediction, cv::Mat& image) {
  const cv::Size size = prediction.imageSize;
  require(image.type() == CV_8UC3 && image.size() == size,
          "expected the prediction's image, of CV_8UC3 and ", size.width, "x", size.height);
  if (!prediction.depth.empty()) paintDepth(image, prediction.depth);
  std::vector<Object> objects = prediction.objects;
  if (!prediction.classMap.empty()) {
    std::erase_if(objects, [](const Object& each) {
      return inLowerCase(each.name).find("background") != std::string::npos;
    });
  }
  for (const Object& object : objects) tintMask(image, object);
  // Classes of the whole image, or of its pixels, get a legend.
  if (!prediction.scores.empty() || !prediction.classMap.empty()) {
    cv::Point corner;
    for (const Object& object : objects) corner = drawCaption(image, object, corner, false);
    return;
  }
  for (const Object& object : objects) drawShape(image, object);
  // Backwards, so that the best ends up on top.
  for (auto object = objects.rbegin(); object != objects.rend(); ++object) {
    const cv::Point2f corner = object->corners.empty()
                                   ? object->box.tl()
                                   : std::ranges::min(object->corners, {}, &cv::Point2f::y);
    drawCaption(image, *object, corner, true);
  }
}

}  // namespace saker
