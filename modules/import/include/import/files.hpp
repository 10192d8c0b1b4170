// Reads files, with errors that say what is wrong with them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace saker {

// These leave it to the caller to name the file in errors.

// Fails if the file is missing or a folder.
uint64_t fileSize(const std::string& file);
// Fails unless the file holds that range.
void readFileRange(const std::string& file, uint64_t offset, void* destination, size_t size);
// Also fails on an empty file.
std::string readFile(const std::string& file);

// A text file as UTF-8 with no byte-order mark and with LF line ends.
std::string plainText(std::string_view bytes);

// "it begins with '...'", for an error about bytes of another kind, such as a failed download's.
std::string describeOpening(std::string_view bytes);

}  // namespace saker
