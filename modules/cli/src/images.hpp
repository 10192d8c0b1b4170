// Image files on the command line.
#pragma once

#include <filesystem>

#include "arguments.hpp"

namespace saker::cli {

// By its name.
bool isImageFile(const std::filesystem::path& file);
// In order, and without hidden ones or those of its folders.
std::vector<std::filesystem::path> imageFilesIn(const std::filesystem::path& folder);

PredictorOptions predictorOptionsOf(const Arguments& arguments);

}  // namespace saker::cli
