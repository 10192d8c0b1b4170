// The names of classes: the usual data sets', or a file's.
#include "common/class_names.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "text/decode.hpp"

namespace samples {
namespace {

// COCO's categories 1 to 90, of which ten are unused.
constexpr const char* kCoco =
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,"
    "backpack,umbrella,,,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,"
    "baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,cup,fork,"
    "knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,"
    "couch,potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,cell phone,"
    "microwave,oven,toaster,sink,refrigerator,,book,clock,vase,scissors,teddy bear,hair drier,"
    "toothbrush";

constexpr const char* kVoc =
    "aeroplane,bicycle,bird,boat,bottle,bus,car,cat,chair,cow,dining table,dog,horse,motorbike,"
    "person,potted plant,sheep,sofa,train,tv monitor";

std::vector<std::string> split(const std::string& list) {
  std::istringstream stream(list);
  std::vector<std::string> names;
  for (std::string name; std::getline(stream, name, ',');) names.push_back(name);
  return names;
}

std::string trimmed(const std::string& line) {
  const size_t first = line.find_first_not_of(" \t");
  if (first == std::string::npos) return "";
  return line.substr(first, line.find_last_not_of(" \t") + 1 - first);
}

std::string textOf(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw std::runtime_error("cannot read '" + path + "' as a file");
  }
  const auto text = saker::decodeText(std::string(std::istreambuf_iterator<char>(file), {}));
  if (!text || text->find_first_not_of(" \t\n") == std::string::npos) {
    throw std::runtime_error("'" + path + "' is " + (text ? "empty" : "binary") +
                             "; expected a name on each line");
  }
  return *text;
}

}  // namespace

std::vector<std::string> cocoClasses() {
  std::vector<std::string> names = split(kCoco);
  std::erase(names, "");
  return names;
}

std::vector<std::string> cocoCategories(int first) {
  return split(std::string(first, ',') + kCoco);
}

std::vector<std::string> vocClasses(bool withBackground) {
  return split(std::string(withBackground ? "background," : "") + kVoc);
}

std::vector<std::string> readClassNames(const std::string& path) {
  std::vector<std::string> names;
  std::istringstream lines(textOf(path));
  bool afterComment = false;
  for (std::string line; std::getline(lines, line);) {
    const std::string name = trimmed(line);
    afterComment = name.starts_with('#') || (afterComment && name.empty());
    if (!afterComment) names.push_back(name);
  }
  return names;
}

std::string nameOfLabel(int label, const std::vector<std::string>& names) {
  const bool isNamed = label >= 0 && label < std::ssize(names) && !names[label].empty();
  return isNamed ? names[label] : "class " + std::to_string(label);
}

}  // namespace samples
