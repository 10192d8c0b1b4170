// The command line, parsed.
#pragma once

#include <optional>
#include <saker/predictor.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace saker::cli {

enum class Command { Predict, Run, Bench, Inspect, Profile, Build, Doctor };

struct Arguments {
  Command command = Command::Run;
  std::string model;
  std::string config;
  std::vector<std::string> inputs;  // [NAME=]FILE
  std::vector<std::string> shapes;  // [NAME=]1x3x224x224
  std::vector<std::string> ranges;  // [NAME=]MIN:OPTIMAL:MAX
  std::vector<std::string> outputs;

  std::string backend;    // empty for a GPU if there is one
  std::string precision;  // empty for an engine file's, else fp32
  bool noFusion = false;
  bool noFallback = false;
  std::vector<std::string> forcedToCpu;
  int minSegmentSize = 1;
  std::string cacheDir;
  int deviceIndex = 0;
  std::optional<double> workspaceMiB;

  std::string calibrationFolder;
  std::string method;  // empty for the library's default
  std::optional<double> percentile;
  std::optional<double> errorBudget;
  bool errorReport = false;
  std::vector<std::string> pinnedToFloat;
  std::vector<std::string> pinnedToInt8;

  std::vector<std::string> images;  // files and folders
  std::string classes;
  PredictorOptions predictor;  // also for the images of --input and --calibrate
  bool runLengths = false;

  std::string outDir;
  std::string io = "host";
  double seconds = 1;
  bool json = false;
  bool dot = false;
  std::string trace;
  std::string engineFile;
};

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Absent if the help or the version was asked for, which has then been printed.
std::optional<Arguments> parseArguments(int count, const char* const* words);

}  // namespace saker::cli
