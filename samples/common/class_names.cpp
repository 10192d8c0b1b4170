// The names of classes: the usual data sets', or a file's.
#include "common/class_names.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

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

// Without a byte-order mark, and with a line feed for each kind of line end.
std::string plainTextOf(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw std::runtime_error("cannot read '" + path + "' as a file");
  }
  std::string text;
  char previous = 0;
  for (char letter = 0; file.get(letter); previous = letter) {
    if (letter != '\n' || previous != '\r') text += letter == '\r' ? '\n' : letter;
  }
  const std::string byteOrderMark = "\xEF\xBB\xBF";
  return text.starts_with(byteOrderMark) ? text.substr(byteOrderMark.size()) : text;
}

// Null for what may be a list of names.
const char* whatElseItIs(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t\n");
  if (first == std::string::npos) return "empty";
  if (text.find('\0') != std::string::npos) return "binary or UTF-16";
  if (text.starts_with("version https://git-lfs")) return "a Git LFS pointer";
  std::string start = text.substr(first, 5);
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  return start == "<!doc" || start == "<html" || start == "<?xml" ? "a web page or XML" : nullptr;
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
  const std::string text = plainTextOf(path);
  if (const char* found = whatElseItIs(text)) {
    throw std::runtime_error("'" + path + "' is " + found +
                             "; expected a name on each line, in UTF-8");
  }
  std::vector<std::string> names;
  std::istringstream lines(text);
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
