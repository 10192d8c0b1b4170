#include "signature.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "samples.hpp"
#include "types.hpp"

namespace saker::triton {
namespace {

using Json = nlohmann::json;

const Port* portNamed(const std::vector<Port>& ports, const std::string& name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found != ports.end() ? &*found : nullptr;
}

template <class List>
auto* entryNamed(List& entries, const std::string& name) {
  const auto found = std::find_if(entries.begin(), entries.end(),
                                  [&](const Json& entry) { return entry.at("name") == name; });
  return found != entries.end() ? &*found : nullptr;
}

const Options::ShapeRange* rangeOf(const Engine& model, const std::string& input) {
  const auto found = model.options().shapeRanges.find(input);
  return found != model.options().shapeRanges.end() ? &found->second : nullptr;
}

bool hasDims(const Json& entry) { return !entry.value("dims", Shape()).empty(); }
bool hasType(const Json& entry) {
  return entry.value("data_type", "TYPE_INVALID") != "TYPE_INVALID";
}

// As the backend sees it, after the batch axis.
Shape sizesOf(const Json& entry) {
  return entry.contains("reshape") ? entry.at("reshape").value("shape", Shape())
                                   : entry.value("dims", Shape());
}

// What the model takes: its range or else its declared shape. Absent if it declares none.
std::optional<Shape> shapeTaken(const Engine& model, const Port& input) {
  if (const Options::ShapeRange* range = rangeOf(model, input.name)) {
    Shape shape = range->max;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (range->min[axis] != shape[axis]) shape[axis] = -1;
    }
    return shape;
  }
  if (input.shape.empty()) return model.defaultShape(input.name);
  return input.shape;
}

// Triton has no scalars: one is sent as [1].
void fillIn(Json& entry, const Port& port, bool isBatched) {
  if (!hasType(entry)) entry["data_type"] = configNameOf(port.type);
  if (hasDims(entry)) return;
  const Shape sizes(port.shape.begin() + (isBatched && !port.shape.empty() ? 1 : 0),
                    port.shape.end());
  entry["dims"] = sizes.empty() ? Shape{1} : sizes;
  if (sizes.empty() && isBatched) entry["reshape"] = {{"shape", Shape()}};
}

class Completion {
 public:
  Completion(Json& config, const Engine& model) : config_(config), model_(model) {
    for (const Port& input : model.inputs()) {
      if (!entryNamed(config["input"], input.name))
        config["input"].push_back({{"name", input.name}});
      inputs_.push_back(servedInput(input, *entryNamed(config["input"], input.name)));
    }
    if (config["output"].empty()) {
      for (const Port& output : model.outputs())
        config["output"].push_back({{"name", output.name}});
    }
    for (const Json& entry : config["output"]) outputNames_.push_back(entry.at("name"));
  }

  void complete(int64_t defaultMaxBatch) {
    if (config_.value("max_batch_size", 0) == 0) {
      config_["max_batch_size"] = chooseMaxBatch(defaultMaxBatch);
    }
    const bool isBatched = config_["max_batch_size"] > 0;
    for (const Port& input : inputs_) {
      fillIn(*entryNamed(config_["input"], input.name), input, isBatched);
    }
    const auto isWhole = [](const Json& entry) { return hasDims(entry) && hasType(entry); };
    if (std::all_of(config_["output"].begin(), config_["output"].end(), isWhole)) return;
    const std::vector<Port> outputs = servedOutputs(isBatched);
    for (size_t i = 0; i < outputs.size(); ++i) fillIn(config_["output"][i], outputs[i], isBatched);
  }

  int64_t chooseMaxBatch(int64_t byDefault) const {
    const auto statesWholeShape = [&](const Json& entry) {
      const Port* output = portNamed(model_.outputs(), entry.at("name"));
      return hasDims(entry) && output != nullptr && output->shape.size() == sizesOf(entry).size();
    };
    const Json& outputs = config_["output"];
    if (statesWholeShape_ || std::any_of(outputs.begin(), outputs.end(), statesWholeShape))
      return 0;
    const int64_t rows = mostRows(byDefault);
    if (rows <= 1 && (rows == 0 || !model_.options().shapeRanges.empty())) return 0;
    try {
      Probe(model_, inputs_, outputNames_).checkBatchAxis();
      return rows;
    } catch (const std::exception& error) {
      model_.options().log(LogLevel::Info, text("requests are not batched: ", error.what()));
      return 0;
    }
  }

 private:
  Port servedInput(const Port& input, const Json& entry) {
    const std::optional<Shape> taken = shapeTaken(model_, input);
    expect(taken || hasDims(entry), "input '", input.name, "' has no declared shape: give its ",
           "dims in config.pbtxt, or the parameter 'range.", input.name, "'");
    if (!hasDims(entry) || (taken && taken->empty())) return {input.name, input.type, *taken};
    Shape shape = sizesOf(entry);
    if (config_.value("max_batch_size", 0) > 0 || (taken && taken->size() == shape.size() + 1)) {
      shape.insert(shape.begin(), -1);
    } else {
      statesWholeShape_ = true;
    }
    return {input.name, input.type, shape};
  }

  // The most rows that the inputs' first axes allow, which may be a batch's where it is open or 1.
  int64_t mostRows(int64_t withoutRange) const {
    std::optional<int64_t> ranged;
    for (const Port& input : inputs_) {
      if (input.shape.empty() || std::abs(input.shape[0]) != 1) return 0;
      if (const Options::ShapeRange* range = rangeOf(model_, input.name)) {
        if (range->min[0] != 1) return 0;
        ranged = std::min(ranged.value_or(INT32_MAX), range->max[0]);
      }
    }
    return inputs_.empty() ? 0 : ranged.value_or(withoutRange);
  }

  // Declared sizes hold only for the declared inputs, and many formats declare none.
  std::vector<Port> servedOutputs(bool isBatched) const {
    const ptrdiff_t first = isBatched ? 1 : 0;
    const auto sizes = [&](const Port& port) {
      return Shape(port.shape.begin() + std::min(first, std::ssize(port.shape)), port.shape.end());
    };
    bool areAsDeclared = true;
    bool areFixed = true;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      areAsDeclared &= sizes(inputs_[i]) == sizes(model_.inputs()[i]);
      areFixed &= isFixed(sizes(inputs_[i]));
    }
    std::vector<Port> outputs;
    std::vector<Port> seen;
    const bool forPair = isBatched && mostRows(2) >= 2;
    for (const std::string& name : outputNames_) {
      const Port* declared = portNamed(model_.outputs(), name);
      const bool isDeclared = declared != nullptr && !declared->shape.empty();
      if (!isDeclared && seen.empty()) {
        const std::string advice = text("output '", name, "' has no declared shape, and a trial ",
                                        "needs the inputs' dims in config.pbtxt or their ranges");
        seen =
            blaming(advice, [&] { return Probe(model_, inputs_, outputNames_).outputs(forPair); });
      }
      outputs.push_back(isDeclared ? *declared : seen[outputs.size()]);
      if (!(isDeclared ? areAsDeclared : areFixed)) std::ranges::fill(outputs.back().shape, -1);
    }
    return outputs;
  }

  Json& config_;
  const Engine& model_;
  std::vector<Port> inputs_;
  std::vector<std::string> outputNames_;
  bool statesWholeShape_ = false;
};

Port portOf(const Json& entry, bool isBatched) {
  const std::string name = entry.at("name");
  Shape shape = sizesOf(entry);
  if (isBatched) shape.insert(shape.begin(), -1);
  const auto type = [&] { return typeOfConfigName(entry.value("data_type", "TYPE_INVALID")); };
  return {name, blaming(text("'", name, "'"), type), shape};
}

Port checkedInput(const Json& entry, const Port& declared, const Engine& model, int64_t maxBatch) {
  Port input = portOf(entry, maxBatch > 0);
  expect(input.type == declared.type || (isStoredFloat(input.type) && isStoredFloat(declared.type)),
         "input '", input.name, "' is ", configNameOf(input.type), " in config.pbtxt, but ",
         configNameOf(declared.type), " in the model");
  const std::optional<Shape> taken = shapeTaken(model, declared);
  if (taken && taken->empty() && input.shape == Shape{1}) input.shape.clear();
  expect(!taken || taken->size() == input.shape.size(), "input '", input.name, "' is ", input.shape,
         " in config.pbtxt, but ", taken.value_or(Shape()), " in the model");
  if (const Options::ShapeRange* range = rangeOf(model, input.name); range && maxBatch > 0) {
    expect(range->min[0] == 1 && range->max[0] >= maxBatch, "max_batch_size is ", maxBatch,
           ", but the range of input '", input.name, "' has batches from ", range->min[0], " to ",
           range->max[0]);
  }
  return input;
}

}  // namespace

int64_t largestBatchOf(const Engine& model, int64_t defaultMaxBatch) {
  const auto hasShape = [&](const Port& input) { return shapeTaken(model, input).has_value(); };
  if (!std::ranges::all_of(model.inputs(), hasShape)) return 0;
  Json config = Json::object();
  return Completion(config, model).chooseMaxBatch(defaultMaxBatch);
}

void completeTensors(Json& config, const Engine& model, int64_t defaultMaxBatch) {
  Completion(config, model).complete(defaultMaxBatch);
}

void completeScheduler(Json& config) {
  if (config.value("max_batch_size", 0) > 1 && !config.contains("dynamic_batching") &&
      !config.contains("sequence_batching")) {
    config["dynamic_batching"] = Json::object();
  }
}

Signature readSignature(const Json& config, const Engine& model) {
  Signature signature{.maxBatch = config.value("max_batch_size", 0)};
  const Json inputs = config.value("input", Json::array());
  for (const Json& entry : inputs) model.inputIndex(entry.at("name"));
  for (const Port& declared : model.inputs()) {
    const Json* entry = entryNamed(inputs, declared.name);
    expect(entry != nullptr, "config.pbtxt lacks the input '", declared.name, "'");
    signature.inputs.push_back(checkedInput(*entry, declared, model, signature.maxBatch));
  }
  for (const Json& entry : config.value("output", Json::array())) {
    const Port output = portOf(entry, signature.maxBatch > 0);
    const Port* declared = portNamed(model.outputs(), output.name);
    const ElementType type = declared != nullptr ? declared->type : output.type;
    expect(output.type == type, "output '", output.name, "' is ", configNameOf(output.type),
           " in config.pbtxt, but ", configNameOf(type), " in the model");
    signature.outputs.push_back(output);
  }
  return signature;
}

}  // namespace saker::triton
