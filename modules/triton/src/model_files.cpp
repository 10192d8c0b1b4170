#include "model_files.hpp"

#include <strings.h>

#include <algorithm>

#include "errors.hpp"

namespace saker::triton {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

bool hasExtension(const fs::path& file, std::initializer_list<const char*> extensions) {
  return std::ranges::any_of(extensions, [&](const char* each) {
    return strcasecmp(file.extension().c_str(), each) == 0;
  });
}

bool holdsWeights(const fs::path& file) {
  return hasExtension(file, {".saker", ".onnx", ".tflite", ".pb", ".weights", ".caffemodel"});
}

bool isPartOfPair(const fs::path& file) {
  return hasExtension(file, {".pb", ".weights", ".caffemodel"});
}

bool describesLayers(const fs::path& file) {
  return hasExtension(file, {".pbtxt", ".cfg", ".prototxt"});
}

// Empty if there is none.
fs::path onlyOne(Paths files, bool (*matches)(const fs::path&)) {
  std::erase_if(files, [&](const fs::path& file) { return !matches(file); });
  if (files.empty()) return {};
  expect(files.size() == 1, "both '", files.front().string(), "' and '", files.back().string(),
         "' could be the model's: remove one, or set default_model_filename");
  return files.front();
}

// ONNX's external weights lie beside the real file. A link may also be all that names the format.
fs::path followingLinks(fs::path file) {
  while (fs::is_symlink(file)) {
    const fs::path target = file.parent_path() / fs::read_symlink(file);
    if (target.extension() != file.extension()) break;
    file = target;
  }
  return file;
}

}  // namespace

ModelFiles findModelFiles(const fs::path& folder, std::string name) {
  // Triton makes this name up for a model with no configuration.
  if (name == "model.saker" && !fs::exists(folder / name)) name.clear();
  Paths files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    // macOS leaves a hidden twin of each file in archives.
    if (!entry.path().filename().string().starts_with(".")) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  if (name.empty() && files.size() == 1) {
    return {fs::exists(files.front()) ? followingLinks(files.front()) : files.front()};
  }
  const fs::path named = name.empty() ? fs::path() : folder / name;
  if (describesLayers(named)) return {onlyOne(files, isPartOfPair), named};
  const fs::path model = name.empty() ? onlyOne(files, holdsWeights) : named;
  if (!model.empty() && !isPartOfPair(model)) return {model};
  const fs::path config = onlyOne(files, describesLayers);
  expect(!model.empty() || !config.empty(), "'", folder.string(), "' holds no model: expected ",
         ".saker, .onnx, .tflite, .pb, .weights with .cfg, or .caffemodel with .prototxt");
  return {model, config};
}

}  // namespace saker::triton
