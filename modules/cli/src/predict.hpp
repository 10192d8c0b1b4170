// saker predict.
#pragma once

#include <functional>

#include "arguments.hpp"

namespace saker::cli {

// Prints each image's results as they come. False if an image was skipped.
bool predict(const Arguments& arguments, const std::function<void(const std::string&)>& print);

}  // namespace saker::cli
