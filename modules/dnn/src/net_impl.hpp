// The state that the handles of one Net share.
#pragma once

#include <mutex>

#include "dnn/access.hpp"
#include "layer_handles.hpp"

namespace saker::dnn {

// A member that each network has for itself: a copy starts afresh, as the original may be in use.
template <class T>
struct Unshared : T {
  Unshared() = default;
  Unshared(const Unshared& /*other*/) : T() {}
  Unshared& operator=(const Unshared&) = delete;
};

// Edits go to the editor, and the network follows when it is next needed.
struct Net::Impl {
  explicit Impl(Graph graph);

  void requireLayers() const;
  GraphEditor::InputShapes inputShapes() const;

  // The network with all edits so far; it may be empty.
  Network& current();
  // The same for a forward, after which changes to lent blobs no longer count.
  Network& loaded();
  // For setting inputs, whose ranks the added layers cannot be built without.
  Network& withInputs();

  // `run` gets the names and the caller's tensors as arrays.
  template <class Run>
  void runInto(std::vector<Tensor>& outputs, const Names& names, const Run& run);

  template <class Edit>
  void change(const Edit& edit) {
    const Turns::Turn turn = network.takeTurn();
    NetSettings settings = network.settings();
    edit(settings);
    network.configure(settings);
  }
  void applyPreferences();

  Network network;
  GraphEditor editor;
  detail::ModelFiles source;
  Unshared<LayerHandles> handles;
  Unshared<std::mutex> editing;  // a forward may build the graph while another thread shares it
  uint64_t networksRevision = 0;
  uint64_t networksLayerRevision = 0;
  bool isOutline = false;

  int backend = DNN_BACKEND_DEFAULT;
  std::optional<int> target;
  bool targetStandsIn = false;  // for one of another maker's GPU, whose backend does not matter
  bool halfByDefault = false;
  bool tf32 = false;
  bool int8 = false;
  Unshared<std::vector<Array>> tensorOutputs;  // kept so that a forward allocates nothing
};

}  // namespace saker::dnn
