// The command line that the samples share: MODEL INPUT [--flag VALUE]...
#pragma once

#include <array>
#include <functional>
#include <map>
#include <saker/dnn.hpp>

namespace samples {

struct Flag {
  std::string name;
  std::string byDefault;
  std::string help;
  bool isNumber = false;
};

class CommandLine {
 public:
  // Takes the common flags beside `flags`. Throws for a mistake, and for --help.
  CommandLine(std::vector<std::string> words, const std::vector<Flag>& flags,
              const std::string& program = "", const std::string& summary = "");

  const std::string& model() const { return model_; }
  const std::string& input() const { return input_; }
  const std::string& text(const std::string& flag) const { return values_.at(flag); }
  bool has(const std::string& flag) const { return !text(flag).empty(); }
  double number(const std::string& flag) const { return std::stod(text(flag)); }
  bool hasSize() const { return size_[0] > 0; }

  // By --config and --device.
  saker::dnn::Net readNet() const;
  // The preset, then what the model declares, then --size, --mean, --scale and --channels.
  void configure(saker::dnn::Model& model, const saker::dnn::Image2BlobParams& preset) const;
  // From --classes, else `byDefault`.
  std::vector<std::string> classNames(std::vector<std::string> byDefault = {}) const;

 private:
  std::string model_;
  std::string input_;
  std::string config_;
  std::string device_ = "fp16";
  std::string classes_;
  std::string channels_;
  std::array<int, 2> size_{};
  std::vector<double> mean_;
  std::vector<double> scale_;
  std::map<std::string, std::string> values_;  // of the sample's own flags
};

// Runs a sample that takes `flags` beside the common ones, and gives its exit status.
int runSample(int argc, char** argv, const std::string& summary, const std::vector<Flag>& flags,
              const std::function<void(const CommandLine&)>& sample);

}  // namespace samples
