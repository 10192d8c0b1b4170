// Finds images, and the settings for them.
#include "images.hpp"

#include <strings.h>

#include <algorithm>

#include "messages.hpp"

namespace saker::cli {

bool isImageFile(const std::filesystem::path& file) {
  return std::ranges::any_of(std::array{".jpg", ".jpeg", ".png"}, [&](const char* ending) {
    return strcasecmp(file.extension().c_str(), ending) == 0;
  });
}

// macOS leaves a hidden "._photo.jpg" beside each photo that it copies, which is no image.
std::vector<std::filesystem::path> imageFilesIn(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (isImageFile(entry) && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry);
  }
  require(!error, "cannot read the folder '", folder.string(), "': ", error.message());
  std::ranges::sort(files);
  return files;
}

PredictorOptions predictorOptionsOf(const Arguments& arguments) {
  PredictorOptions options = arguments.predictor;
  if (arguments.command == Command::Predict) options.outputs = arguments.outputs;
  if (!arguments.classes.empty()) options.classNames = readClassNames(arguments.classes);
  // An engine knows its files with their links resolved, which a model hub's cache is made of.
  options.configFolder = std::filesystem::absolute(arguments.model).parent_path();
  return options;
}

}  // namespace saker::cli
