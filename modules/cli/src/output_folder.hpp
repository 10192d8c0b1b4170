// The folder that gets a run's outputs.
#pragma once

#include <filesystem>
#include <functional>
#include <saker/tensor.hpp>

namespace saker::cli {

// Writes output_0.npy and so on. An earlier run's outputs with higher numbers are renamed, so that
// none passes for a new one. Before any file changes, `check` gets each that would, and may throw.
void writeOutputFolder(const std::filesystem::path& folder, const std::vector<Tensor>& outputs,
                       const std::function<void(const std::string&)>& check);

}  // namespace saker::cli
