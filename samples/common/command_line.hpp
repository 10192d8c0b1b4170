// The command line that the samples share: MODEL INPUT [--flag VALUE]...
#pragma once

#include <functional>
#include <map>
#include <saker/dnn.hpp>

namespace samples {

struct Flag {
  std::string name;
  std::string byDefault;
  std::string help;
};

class CommandLine {
 public:
  // Takes the common flags beside `flags`.
  CommandLine(const std::vector<std::string>& words, const std::vector<Flag>& flags);

  const std::string& model() const { return files_[0]; }
  const std::string& input() const { return files_[1]; }
  const std::string& text(const std::string& flag) const { return values_.at(flag); }
  bool has(const std::string& flag) const { return !text(flag).empty(); }
  double number(const std::string& flag) const { return numbers(flag, {1})[0]; }

  // By --config and --device.
  saker::dnn::Net readNet() const;
  // The preset, then what the model declares, then --size, --mean, --scale and --channels.
  void configure(saker::dnn::Model& model, const saker::dnn::Image2BlobParams& preset) const;
  // From --classes, else `byDefault`.
  std::vector<std::string> classNames(std::vector<std::string> byDefault = {}) const;

 private:
  std::vector<double> numbers(const std::string& flag, const std::vector<size_t>& counts) const;

  std::vector<std::string> files_;
  std::map<std::string, std::string> values_;
};

// Runs a sample that takes `flags` beside the common ones, and gives its exit status.
int runSample(int argc, char** argv, const std::string& summary, std::vector<Flag> flags,
              const std::function<void(const CommandLine&)>& sample);

}  // namespace samples
