// What a scenario reports, and the lists of scenarios. Nothing here knows either library.
#pragma once

#include <map>
#include <opencv2/core.hpp>
#include <string>
#include <vector>

namespace saker::test {

class Results {
 public:
  struct Entry {
    std::string what;
    cv::Mat value;
    double tolerance = 0;
    std::string text;
  };

  // Both libraries must give the same type and sizes, and elements that differ by at most
  // `tolerance` times the largest of cv::dnn's, or times 1 if that is less.
  void add(const std::string& what, cv::InputArray value, double tolerance = 0) {
    entries_.push_back({what, value.getMat().clone(), tolerance});
  }
  void addText(const std::string& what, const std::string& text) {
    entries_.push_back({.what = what, .text = text});
  }
  void skip(const std::string& reason) { reasonToSkip_ = reason; }

  const std::vector<Entry>& entries() const { return entries_; }
  const std::string& reasonToSkip() const { return reasonToSkip_; }

 private:
  std::vector<Entry> entries_;
  std::string reasonToSkip_;
};

enum class Library { Saker, OpenCv };

using Scenarios = std::map<std::string, void (*)(Results&)>;
Scenarios& scenariosFor(Library library);

// Uniform in [0, 256).
cv::Mat noise(const std::vector<int>& sizes, int type, cv::RNG& random);
// The path of a file in the folder of trained models; empty if there is no such folder.
std::string trainedFile(const std::string& name);

}  // namespace saker::test
