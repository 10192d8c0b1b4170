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
// Also fails on what checkContents refuses.
std::string readFile(const std::string& file);

// Fails on bytes that are empty or that a failed download leaves: a Git LFS pointer or a web page.
void checkContents(std::string_view bytes);

}  // namespace saker
