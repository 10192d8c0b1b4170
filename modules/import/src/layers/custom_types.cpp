// The names under which a file's layer may be replaced.
#include "layers/custom_types.hpp"

namespace saker {

std::string customTypeFor(std::string_view fileType) {
  // Only those whose parameters the files spell as cv::dnn does, or that have none.
  constexpr std::pair<std::string_view, std::string_view> kOpenCvNames[] = {
      {"Abs", "AbsVal"}, {"Elu", "ELU"}, {"Relu", "ReLU"}, {"Relu6", "ReLU6"}, {"Tanh", "TanH"},
  };
  if (findCustomType(fileType)) return std::string(fileType);
  for (const auto& [inFiles, inOpenCv] : kOpenCvNames) {
    if (inFiles == fileType && findCustomType(inOpenCv)) return std::string(inOpenCv);
  }
  return {};
}

}  // namespace saker
