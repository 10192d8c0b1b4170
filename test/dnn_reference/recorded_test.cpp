// The helpers that older versions of OpenCV lack, against what record_newer_helpers.py got.
#include <gtest/gtest.h>

#include <saker/dnn.hpp>

namespace saker::dnn {
namespace {

class RecordedFromOpenCv : public testing::Test {
 protected:
  static std::vector<cv::Rect> rectsIn(const cv::FileNode& node) {
    const cv::Mat rows = node.mat();
    return {rows.ptr<cv::Rect>(), rows.ptr<cv::Rect>() + rows.rows};
  }

  cv::FileStorage file_{"test/dnn_reference/newer_helpers.yml.gz", cv::FileStorage::READ};
};

TEST_F(RecordedFromOpenCv, BlobsWithParams) {
  ASSERT_GT(file_["blobs"].size(), 0);
  for (const cv::FileNode& recorded : file_["blobs"]) {
    const std::vector<int> settings = recorded["settings"].mat();
    SCOPED_TRACE(testing::PrintToString(settings));
    const Image2BlobParams params({0.5, 0.25, 2, 1}, {settings[0], settings[1]}, {10, 50, 90, 130},
                                  settings[2] != 0, CV_32F, static_cast<DataLayout>(settings[3]),
                                  static_cast<ImagePaddingMode>(settings[4]), {1, 2, 3, 4});
    const cv::Mat blob = blobFromImagesWithParams(
        std::vector{recorded["first"].mat(), recorded["second"].mat()}, params);
    const std::vector<int> shape = recorded["shape"].mat();
    ASSERT_EQ(std::vector(&blob.size[0], &blob.size[0] + blob.dims), shape);
    EXPECT_EQ(cv::norm(blob, recorded["blob"].mat().reshape(1, shape), cv::NORM_INF), 0);

    std::vector<cv::Rect> boxes = rectsIn(recorded["boxes"]);
    params.blobRectsToImageRects(boxes, boxes, {640, 427});
    EXPECT_EQ(boxes, rectsIn(recorded["boxes_in_640x427"]));
  }
}

TEST_F(RecordedFromOpenCv, BatchedSuppression) {
  ASSERT_GT(file_["batched"].size(), 0);
  for (const cv::FileNode& recorded : file_["batched"]) {
    std::vector<int> kept;
    NMSBoxesBatched(rectsIn(recorded["boxes"]), recorded["scores"].mat(), recorded["classes"].mat(),
                    0.25F, recorded["overlap"], kept, recorded["eta"], recorded["top_k"]);
    const std::vector<int> expected = recorded["kept"].mat();
    EXPECT_EQ(kept, expected);
  }
}

}  // namespace
}  // namespace saker::dnn
