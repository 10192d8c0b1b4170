// The parts of the extension.
#pragma once

#include <saker/dnn/net.hpp>

#include "arrays.hpp"
#include "interpreter.hpp"

namespace saker::python {

using Names = std::vector<std::string>;
using Path = std::filesystem::path;

// `names` are in the enum's order.
template <class Enum>
Enum choice(const std::string& what, const std::string& name, const Names& names) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string known;
  for (const std::string& each : names) known += (known.empty() ? "" : ", ") + each;
  throw nb::value_error(
      (what + " must be one of " + known + "; found '" + toPrintable(name) + "'").c_str());
}

void bindEngine(nb::module_& module);
void bindPredictor(nb::module_& module);

void bindDnnFunctions(nb::module_& module);
void bindLayers(nb::module_& module);
void bindNet(nb::module_& module);
void bindModels(nb::module_& module);

// With its tuning shown, and open to Ctrl-C.
dnn::Net watched(dnn::Net net);
dnn::LayerParams layerParamsOf(const nb::dict& settings);

}  // namespace saker::python
