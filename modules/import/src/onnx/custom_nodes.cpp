// Describes a node to a user's layer as cv::dnn would.
#include "onnx/custom_nodes.hpp"

#include "layers/custom_types.hpp"

namespace saker::onnx {
namespace {

LayerSetting settingOf(const std::string& key, const Attribute& attribute) {
  constexpr std::pair<std::string_view, std::string_view> kRenamed[] = {
      {"auto_pad", "pad_mode"}, {"dilations", "dilation"}, {"kernel_shape", "kernel_size"},
      {"pads", "pad"},          {"strides", "stride"},
  };
  LayerSetting setting{key, attribute.integers, attribute.numbers, attribute.texts};
  for (const auto& [inOnnx, inOpenCv] : kRenamed) {
    if (key == inOnnx) setting.key = inOpenCv;
  }
  if (key == "auto_pad" && setting.words.size() == 1 && setting.words[0].starts_with("SAME")) {
    setting.words = {"SAME"};
  }
  return setting;
}

}  // namespace

std::string customTypeOf(const FileNode& node) {
  const std::string type = customTypeFor(node.type);
  const std::string bare = node.typeWithoutDomain();
  return type.empty() && findCustomType(bare) ? bare : type;
}

Results convertCustomNode(const FileNode& node, const Call& call, const std::string& layerName,
                          ImportBuilder& builder) {
  LayerDefinition definition{layerName, customTypeOf(node)};
  for (const auto& [key, given] : node.attributes) {
    const Attribute* attribute = call.find(key);
    if (attribute == nullptr) continue;
    require(attribute->graph == nullptr, "a custom layer cannot take the graph '", key, "'");
    if (attribute->tensor) {
      definition.blobs.push_back(attribute->tensor.elements);
    } else {
      definition.settings.push_back(settingOf(key, *attribute));
    }
  }
  Values inputs;
  for (const Value& input : call.inputs()) {
    if (!input) continue;
    input.constant() ? definition.blobs.push_back(input.constant()) : inputs.push_back(input.id());
  }
  std::vector<Value> results;
  for (const ValueId output :
       addCustomLayer(builder, makeCustomLayer(definition), inputs, call.outputCount())) {
    results.emplace_back(builder, output);
  }
  return results;
}

}  // namespace saker::onnx
