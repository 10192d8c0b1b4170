// The extension saker._core.
#include "bindings.hpp"

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's signature
NB_MODULE(_core, module) {
  using namespace saker::python;
  module.attr("VERSION") = SAKER_VERSION;
  module.attr("CUDA_MAJOR") = SAKER_CUDA_MAJOR;
  module.def("set_num_threads", &cv::setNumThreads, "count"_a, WithoutGil(),
             "Limits the CPU threads of all engines and networks. cv2's setting does not reach "
             "them.");
  bindInterpreter(module);
  bindEngine(module);
  bindPredictor(module);

  nb::module_ dnn = module.def_submodule("dnn");
  bindLayers(dnn);
  bindDnnFunctions(dnn);
  bindNet(dnn);
  bindModels(dnn);
}
