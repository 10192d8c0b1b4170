// Blobs and suppression.
#include <array>

#include "scenario.hpp"

namespace {

// Grey, BGR or BGRA by turns, 8-bit or float, and part of a wider image.
cv::Mat someImage(int round, cv::RNG& random) {
  const int type = CV_MAKETYPE(round % 4 == 0 ? CV_32F : CV_8U, (std::array{1, 3, 4}[round % 3]));
  const int rows = random.uniform(8, 40);
  const int columns = random.uniform(8, 40);
  return saker::test::noise({rows, columns + 3}, type, random).colRange(2, columns + 2);
}

cv::Size someSize(int round, cv::RNG& random, int least) {
  const int width = random.uniform(least, 40);
  return round % 5 == 0 ? cv::Size() : cv::Size(width, random.uniform(least, 40));
}

SCENARIO(BlobFromImages) {
  cv::RNG random(2);
  for (int round = 0; round < 200; ++round) {
    const std::vector images{someImage(round, random), someImage(round, random)};
    const cv::Size size = someSize(round, random, 1);
    const cv::Scalar mean(10, 50, 90, 130);
    // Versions of OpenCV differ on the mean of a swapped grey image.
    const bool swap = images[0].channels() > 1 && random.uniform(0, 2) == 1;
    const bool crop = random.uniform(0, 2) == 1;
    if (images[0].depth() == CV_8U) {
      results.add("8-bit", blobFromImage(images[0], 1, size, {}, swap, crop, CV_8U));
    }
    // cv::dnn may normalise a float image where it lies.
    results.add("one", blobFromImage(images[0].clone(), 0.25, size, mean, swap, crop), 1e-6);
    const cv::Mat both = blobFromImages(images, 0.25, size, mean, swap, crop);
    results.add("two", both, 1e-6);
    std::vector<cv::Mat> back;
    imagesFromBlob(both, back);
    for (const cv::Mat& image : back) results.add("back", image, 1e-6);
  }
}

SCENARIO(BlobFromImagesWithParams) {
#if OPENCV_AT_LEAST(10)
  cv::RNG random(3);
  for (int round = 0; round < 200; ++round) {
    // cv::dnn may fill the border around a part of an image with the pixels beside that part.
    const std::vector images{someImage(round, random).clone(), someImage(round, random).clone()};
    Image2BlobParams params({0.5, 0.25, 2, 1}, someSize(round, random, 8), {10, 50, 90, 130});
    params.swapRB = images[0].channels() > 1 && random.uniform(0, 2) == 1;
    params.paddingmode = static_cast<ImagePaddingMode>(random.uniform(0, 3));
    params.borderValue = {1, 2, 3, 4};
    // cv::dnn drops the fourth channel of an image that it swaps channels-last.
    if (round % 2 == 0 && images[0].channels() < 4) params.datalayout = DNN_LAYOUT_NHWC;
    results.add("one", blobFromImageWithParams(images[0].clone(), params), 1e-6);
    results.add("two", blobFromImagesWithParams(images, params), 1e-6);
    if (params.size.empty()) continue;
    std::vector<cv::Rect> inImage;
    params.blobRectsToImageRects({{1, 2, 5, 3}, {-4, 0, 30, 7}}, inImage, {640, 427});
    inImage.push_back(params.blobRectToImageRect({3, 3, 4, 4}, {50, 91}));
    results.add("boxes", inImage);
  }
#else
  results.skip("needs OpenCV 4.10; RecordedFromOpenCv holds its results");
#endif
}

// Few distinct values make ties, empty boxes and overlaps right at the threshold.
struct CoarseBoxes {
  CoarseBoxes(int count, int leastSide, cv::RNG& random) {
    const auto few = [&] { return random.uniform(0, 5); };
    for (int i = 0; i < count; ++i) {
      boxes.push_back({few(), few(), leastSide + few(), leastSide + few()});
      scores.push_back(static_cast<float>(few()) / 4);
      classes.push_back(few() / 2);
    }
    overlap = static_cast<float>(few()) / 4;
    eta = count % 3 == 0 ? 0.9F : 1;
    topK = 3 * few();
  }

  std::vector<cv::Rect> boxes;
  std::vector<float> scores;
  std::vector<int> classes;
  float overlap;
  float eta;
  int topK;
};

SCENARIO(NmsBoxes) {
  cv::RNG random(4);
  for (int round = 0; round < 300; ++round) {
    const CoarseBoxes given(round % 40, 0, random);
    std::vector<int> kept;
    NMSBoxes(given.boxes, given.scores, 0.25F, given.overlap, kept, given.eta, given.topK);
    results.add("upright", kept);

    std::vector<cv::RotatedRect> rotated;
    for (const cv::Rect& box : given.boxes) {
      rotated.emplace_back(box.tl() * 3, box.size() * 3 + cv::Size(1, 2),
                           random.uniform(0.F, 180.F));
    }
    NMSBoxes(rotated, given.scores, 0.25F, given.overlap, kept, given.eta, given.topK);
    results.add("rotated", kept);
  }
}

SCENARIO(NmsBoxesBatched) {
#if OPENCV_AT_LEAST(7)
  cv::RNG random(5);
  for (int round = 0; round < 300; ++round) {
    const CoarseBoxes given(round % 40, 1, random);
    std::vector<int> kept;
    NMSBoxesBatched(given.boxes, given.scores, given.classes, 0.25F, given.overlap, kept, given.eta,
                    given.topK);
    results.add("kept", kept);
  }
#else
  results.skip("needs OpenCV 4.7; RecordedFromOpenCv holds its results");
#endif
}

SCENARIO(SoftNmsBoxes) {
  cv::RNG random(6);
  for (int round = 0; round < 300; ++round) {
    CoarseBoxes given(round % 40, 0, random);
    const bool isLinear = round % 2 == 0;
    // The last bit of an exponential must not decide the order.
    for (float& score : given.scores) score += isLinear ? 0 : random.uniform(0.F, 0.2F);
    std::vector<float> scores;
    std::vector<int> kept;
    softNMSBoxes(given.boxes, given.scores, scores, 0.25F, given.overlap, kept, given.topK, 0.4F,
                 isLinear ? SoftNMSMethod::SOFTNMS_LINEAR : SoftNMSMethod::SOFTNMS_GAUSSIAN);
    results.add("kept", kept);
    results.add("scores", scores, 1e-6);
  }
}

}  // namespace
