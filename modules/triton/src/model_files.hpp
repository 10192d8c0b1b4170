// Which files in a version's folder are the model.
#pragma once

#include <filesystem>

namespace saker::triton {

struct ModelFiles {
  std::filesystem::path model;
  std::filesystem::path config;  // empty for a model of one file
};

// `name` is the configuration's default_model_filename, and may be empty.
ModelFiles findModelFiles(const std::filesystem::path& folder, std::string name);

}  // namespace saker::triton
