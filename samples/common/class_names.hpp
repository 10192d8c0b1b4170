// The names of classes: the usual data sets', or a file's.
#pragma once

#include <string>
#include <vector>

namespace samples {

// COCO's 80 classes, numbered without gaps as YOLO models have them.
std::vector<std::string> cocoClasses();
// COCO's own numbering, which has gaps, with "person" at `first`.
std::vector<std::string> cocoCategories(int first);
std::vector<std::string> vocClasses(bool withBackground = true);

// A name on each line, from label 0. Lines that start with # are skipped, and so are blank lines
// right after them; any other blank line is a label with no name.
std::vector<std::string> readClassNames(const std::string& path);

// "class 7" where the list has no name for it.
std::string nameOfLabel(int label, const std::vector<std::string>& names);

}  // namespace samples
