// Model files to graphs.
#pragma once

#include <filesystem>

#include "graph/graph.hpp"

namespace saker {

enum class ModelFormat : uint8_t { Onnx, TensorFlow, Darknet, Caffe, TfLite };

// The bytes of a model's one or two files.
struct ModelBytes {
  std::string_view weights;
  std::string_view config;     // the text file, for the formats that have one
  std::filesystem::path file;  // that external data lies beside; empty for a model in memory
};

// `metadata`, unless it is null, gets the file's own key-value pairs.
Graph importModel(ModelFormat format, const ModelBytes& bytes,
                  std::map<std::string, std::string>* metadata = nullptr);

// Tells the format and which file is which, in either order, unless `format` says. Errors name the
// file.
Graph importModelFiles(const std::filesystem::path& model, const std::filesystem::path& config = {},
                       std::optional<ModelFormat> format = {},
                       std::map<std::string, std::string>* metadata = nullptr);

// Whether its extension is that of a format above.
bool isNamedAsModel(const std::filesystem::path& file);

// A .npy file, or an ONNX tensor in a .pb file, in its exact type.
HostTensor readTensorFile(const std::filesystem::path& file);
void writeNpyFile(const std::filesystem::path& file, const HostTensor& tensor);
// Replaces no file until all are written.
void writeNpyFiles(const std::vector<std::pair<std::filesystem::path, HostTensor>>& files);

}  // namespace saker
