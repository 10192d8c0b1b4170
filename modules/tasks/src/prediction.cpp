// A mask's other forms, and a prediction as JSON.
#include "saker/prediction.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <opencv2/imgproc.hpp>

#include "core/error.hpp"

namespace saker {
namespace {

using OrderedJson = nlohmann::ordered_json;

// A float's own digits would run to 17 as a double.
double rounded(double value, double perUnit) { return std::round(value * perUnit) / perUnit; }
double inPixels(double value) { return rounded(value, 100); }
double asScore(double value) { return rounded(value, 1e6); }

// Column by column, and the first counts pixels outside the mask.
std::vector<int64_t> runLengthsOf(const Mask& mask, cv::Size image) {
  const cv::Mat1b columns = mask.toMat().t();
  std::vector<int64_t> runs;
  int64_t end = 0;  // of the last run inside
  for (int x = 0; x < columns.rows; ++x) {
    for (int y = 0; y < columns.cols; ++y) {
      if (columns(x, y) == 0) continue;
      const int64_t place = int64_t{mask.area.x + x} * image.height + mask.area.y + y;
      if (runs.empty() || place > end) runs.insert(runs.end(), {place - end, 0});
      ++runs.back();
      end = place + 1;
    }
  }
  const int64_t rest = int64_t{image.width} * image.height - end;
  if (rest > 0) runs.push_back(rest);
  return runs;
}

OrderedJson jsonOfObject(const Object& object, cv::Size image, const JsonOptions& options) {
  OrderedJson json{{"class", object.classId}};
  if (!object.name.empty()) json["name"] = object.name;
  json["score"] = asScore(object.score);
  const cv::Rect2d box = object.box;
  json["box"] = {inPixels(box.x), inPixels(box.y), inPixels(box.br().x), inPixels(box.br().y)};
  for (const Keypoint& point : object.points)
    json["points"].push_back({inPixels(point.x), inPixels(point.y), asScore(point.score)});
  for (const cv::Point2f& corner : object.corners)
    json["corners"].push_back({inPixels(corner.x), inPixels(corner.y)});
  if (object.mask.empty()) return json;
  OrderedJson& outline = json["outline"] = OrderedJson::array();
  for (const cv::Point& point : object.mask.outline()) outline.push_back({point.x, point.y});
  if (options.runLengths)
    json["mask"] = {{"size", {image.height, image.width}},
                    {"counts", runLengthsOf(object.mask, image)}};
  return json;
}

}  // namespace

cv::Mat Mask::toMat() const {
  if (empty()) return {};
  require(bits.type() == CV_8UC1 && bits.rows == area.height && 8 * bits.cols >= area.width,
          "a mask's bits do not fit its area");
  cv::Mat1b pixels(area.size());
  for (int y = 0; y < pixels.rows; ++y) {
    const uint8_t* bytes = bits.ptr(y);
    uint8_t* row = pixels[y];
    for (int x = 0; x < area.width; ++x) row[x] = (bytes[x / 8] >> (x % 8) & 1) * UINT8_MAX;
  }
  return pixels;
}

cv::Mat Mask::toMat(cv::Size image) const {
  require((area & cv::Rect({}, image)) == area || empty(), "the mask does not lie in an image of ",
          image.width, "x", image.height);
  cv::Mat pixels = cv::Mat::zeros(image, CV_8U);
  if (!empty()) toMat().copyTo(pixels(area));
  return pixels;
}

std::vector<cv::Point> Mask::outline() const {
  if (empty()) return {};
  std::vector<std::vector<cv::Point>> contours;
  cv::findContours(toMat(), contours, cv::RETR_LIST, cv::CHAIN_APPROX_SIMPLE, area.tl());
  std::ranges::stable_sort(contours, std::greater(), &std::vector<cv::Point>::size);
  if (contours.empty()) return {};

  // Each of the others is a detour from a near corner of those before it. A sample of those corners
  // keeps a speckled mask quick.
  constexpr size_t kMostTried = 4096;
  std::vector<cv::Point> corners;
  std::vector<size_t> firsts;             // of each contour among them
  std::multimap<size_t, size_t> detours;  // from a corner to a contour
  for (const std::vector<cv::Point>& contour : contours) {
    const auto distanceTo = [&](size_t corner) {
      return (corners[corner] - contour[0]).ddot(corners[corner] - contour[0]);
    };
    size_t nearest = 0;
    for (size_t i = 0; i < corners.size(); i += 1 + corners.size() / kMostTried) {
      if (distanceTo(i) < distanceTo(nearest)) nearest = i;
    }
    if (!corners.empty()) detours.emplace(nearest, firsts.size());
    firsts.push_back(corners.size());
    corners.insert(corners.end(), contour.begin(), contour.end());
  }
  std::vector<cv::Point> polygon;
  std::vector<size_t> ahead;  // the corners to go to, the next one last
  const auto plan = [&](size_t contour) {
    for (size_t i = contours[contour].size(); i-- > 0;) ahead.push_back(firsts[contour] + i);
  };
  for (plan(0); !ahead.empty();) {
    const size_t corner = ahead.back();
    polygon.push_back(corners[corner]);
    const auto detour = detours.find(corner);
    if (detour == detours.end()) {
      ahead.pop_back();
      continue;
    }
    ahead.push_back(firsts[detour->second]);
    plan(detour->second);
    detours.erase(detour);
  }
  return polygon;
}

std::string toJson(const Prediction& prediction, const std::string& image,
                   const JsonOptions& options) {
  const cv::Size size = prediction.imageSize;
  OrderedJson json{{"image", image},
                   {"width", size.width},
                   {"height", size.height},
                   {"objects", OrderedJson::array()}};
  for (const Object& object : prediction.objects)
    json["objects"].push_back(jsonOfObject(object, size, options));
  if (!prediction.depth.empty()) {
    double least = 0;
    double most = 0;
    cv::minMaxLoc(prediction.depth, &least, &most, nullptr, nullptr, prediction.depth >= -INFINITY);
    json["depth"] = {{"min", least}, {"max", most}};
  }
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace saker
