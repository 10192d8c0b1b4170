// In the style of the face sample, whose classes come from objdetect and name no dnn.
#include <iostream>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/objdetect.hpp>

using namespace cv;

int main(int /*argc*/, char** argv) {
  const Ptr<FaceDetectorYN> detector = FaceDetectorYN::create(argv[1], "", Size(320, 320), 0.8F);
  const Ptr<FaceRecognizerSF> recognizer = FaceRecognizerSF::create(argv[2], "");
  const Mat image = imread(argv[3]);
  detector->setInputSize(image.size());
  Mat faces;
  detector->detect(image, faces);

  std::vector<Mat> features;
  for (int i = 0; i < faces.rows; ++i) {
    Mat crop;
    Mat feature;
    recognizer->alignCrop(image, faces.row(i), crop);
    recognizer->feature(crop, feature);
    features.push_back(feature.clone());
    std::cout << faces.row(i) << " matches the first by "
              << recognizer->match(features[0], features[i], FaceRecognizerSF::DisType::FR_COSINE)
              << "\n";
  }
}
