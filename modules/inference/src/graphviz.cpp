// Draws a plan.
#include "inference/graphviz.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/letters.hpp"

namespace saker {
namespace {

// One line of a quoted label, aligned left.
std::string line(std::string_view content) {
  std::string out;
  for (const char letter : printable(content)) {
    if (letter == '&') {
      out += "&amp;";

    } else {
      if (letter == '"' || letter == '\\') out += '\\';
      out += letter;
    }
  }
  return out + "\\l";
}

std::string describe(const Layout& layout) { return text(layout.type, " ", layout.shape); }

// The offsets that a view's elements have within each `period` elements of its buffer.
struct Band {
  int64_t first = 0;
  int64_t last = 0;
};
Band bandOf(const Operand& view, int64_t period) {
  Band band{view.offset % period, view.offset % period};
  for (size_t axis = 0; axis < view.layout.strides.size(); ++axis) {
    const int64_t stride = view.layout.strides[axis];
    if (stride % period == 0) continue;
    (stride < 0 ? band.first : band.last) += stride * (view.layout.shape[axis] - 1);
  }
  return band.first >= 0 && band.last < period ? band : Band{0, period - 1};
}

// The parts of a concat share a buffer, and a reader of one part depends on its writer alone.
bool mayOverlap(const Operand& first, const Operand& second) {
  if (!isKnown(first.layout.shape) || !isKnown(second.layout.shape)) return true;
  Ints periods = first.layout.strides;
  periods.push_back(INT64_MAX);
  return std::ranges::none_of(periods, [&](int64_t period) {
    if (period == 0) return false;
    const Band a = bandOf(first, std::abs(period));
    const Band b = bandOf(second, std::abs(period));
    return a.last < b.first || b.last < a.first;
  });
}

class Drawing {
 public:
  explicit Drawing(const Plan& plan) : plan_(plan), writers_(plan.buffers.size()) {}

  void addInput(size_t index, const std::string& name) {
    const Operand& input = plan_.inputs[index];
    if (!input.present) return;
    const std::string id = text("input", index);
    addBox(id, line(name) + line(describe(input.layout)), "white");
    noteWrite(id, input);
  }

  void addStep(size_t index) {
    const Step& step = plan_.steps[index];
    const std::string id = text("step", index);
    std::string label = line(text(step.label, " on ", nameOf(step.device)));
    for (const LayerId layerId : step.layers) {
      const SourceLayer& layer = plan_.layers->at(layerId);
      label += line(text("  ", layer.name, " (", layer.type, ")"));
    }
    if (!step.outputs.empty()) label += line(describe(step.outputs[0].layout));
    if (!step.wideReason.empty())
      label +=
          line((step.precision == Precision::Bf16 ? "bfloat16: " : "float32: ") + step.wideReason);
    if (!step.fallbackReason.empty()) label += line("fallback: " + step.fallbackReason);
    const std::string_view colour = step.device == Device::Cuda ? "palegreen" : "lightblue";
    addBox(id, label, step.fallbackReason.empty() ? colour : "orange");
    for (const Operand& input : step.inputs) addEdgesTo(id, input);
    for (const Operand& output : step.outputs) noteWrite(id, output);
  }

  void addOutput(size_t index) {
    const std::string id = text("output", index);
    addBox(id, line(text("output ", index)) + line(describe(plan_.outputs[index].layout)), "white");
    addEdgesTo(id, plan_.outputs[index]);
  }

  // A strict graph merges repeated edges.
  std::string finished() const {
    return "strict digraph plan {\n  node [shape=box, style=filled, fontname=\"sans-serif\"];\n" +
           body_ + "}\n";
  }

 private:
  struct Writer {
    std::string id;
    const Operand* view;
  };

  void addBox(const std::string& id, const std::string& label, std::string_view colour) {
    body_ += text("  ", id, " [label=\"", label, "\", fillcolor=", colour, "];\n");
  }

  void noteWrite(const std::string& id, const Operand& view) {
    if (view.buffer != kNoBuffer) writers_[view.buffer].push_back({id, &view});
  }

  void addEdgesTo(const std::string& id, const Operand& view) {
    if (view.buffer == kNoBuffer) return;
    for (const Writer& writer : writers_[view.buffer]) {
      if (mayOverlap(*writer.view, view)) body_ += text("  ", writer.id, " -> ", id, ";\n");
    }
  }

  const Plan& plan_;
  std::vector<std::vector<Writer>> writers_;  // by buffer
  std::string body_;
};

}  // namespace

std::string toGraphviz(const Plan& plan, const Graph& graph) {
  Drawing drawing(plan);
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    // A Model's decoding has an input of its own.
    drawing.addInput(i, i < graph.inputs.size() ? graph.inputs[i].name : "thresholds");
  }
  for (size_t i = 0; i < plan.steps.size(); ++i) drawing.addStep(i);
  for (size_t i = 0; i < plan.outputs.size(); ++i) drawing.addOutput(i);
  return drawing.finished();
}

}  // namespace saker
