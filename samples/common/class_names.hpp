// The names of the usual data sets' classes.
#pragma once

#include <string>
#include <vector>

namespace samples {

// COCO's 80 classes, numbered without gaps as YOLO models have them.
std::vector<std::string> cocoClasses();
// COCO's own numbering, which has gaps, with "person" at `first`.
std::vector<std::string> cocoCategories(int first);
std::vector<std::string> vocClasses(bool withBackground = true);

// "class 7" where the list has no name for it.
std::string nameOfLabel(int label, const std::vector<std::string>& names);

}  // namespace samples
