// An ONNX file as plain data, which keeps protobuf's headers out of the converters.
#pragma once

#include <map>

#include "onnx/narrow_types.hpp"

namespace saker::onnx {

template <class T>
using ByName = std::map<std::string, T, std::less<>>;
using Names = std::vector<std::string>;

struct Body;

struct FileTensor {
  HostTensor elements;
  const NarrowType* narrowType = nullptr;  // if that is what they were widened from

  explicit operator bool() const { return static_cast<bool>(elements); }
};

// A single value is a list of one.
struct Attribute {
  Ints integers;
  std::vector<double> numbers;
  std::vector<std::string> texts;
  FileTensor tensor;
  std::shared_ptr<const Body> graph;
  std::string reference;  // inside a function: the attribute of the call that it stands for
};

struct FileNode {
  std::string name;
  std::string type;  // with its domain in front, unless that is ONNX's own
  Names inputs;      // an optional one that is left out is empty
  Names outputs;
  ByName<Attribute> attributes;

  // The name, or else the first output's.
  const std::string& label() const;
  std::string typeWithoutDomain() const { return type.substr(type.rfind('.') + 1); }
};

// "node 'conv1' (Conv)", for errors.
std::string describe(const FileNode& node);

struct Declaration {
  std::string name;
  int64_t elementType = 0;     // 0 if it is not declared
  std::string_view otherKind;  // such as "a sequence"; empty for a tensor
  std::optional<Shape> shape;  // a symbolic size is kUnknown
};

struct Body {
  std::vector<FileNode> nodes;
  ByName<FileTensor> initializers;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  ByName<Shape> declaredShapes;  // of inputs and inner values
};

struct LocalFunction {
  Body body;
  ByName<Attribute> defaults;
  int64_t opset = 0;
};

struct Model {
  Body body;
  int64_t opset = 0;                // of ONNX's own domain
  ByName<LocalFunction> functions;  // by the type of the nodes that call them
  std::map<std::string, std::string> metadata;
};

// External data lies beside `modelFile`; it is empty for a model in memory.
Model parseModel(std::string_view bytes, const std::string& modelFile);

// From ONNX's number for it. Fails, with the type's name, on one that Saker lacks.
DType elementType(int64_t code);

}  // namespace saker::onnx
