// Between a Net and what stands behind it.
#pragma once

#include "inference/context_state.hpp"
#include "net/turns.hpp"
#include "saker/dnn/net.hpp"

namespace saker::detail {

struct Access {
  using Net = dnn::Net;
  using NetImpl = Net::Impl;

  // The model's precision holds on the GPU until the user chooses one.
  static Net makeNet(LoadedModel model);
  // As Net::Impl::loaded.
  static NetImpl& loaded(const Net& net);
  [[nodiscard]] static Turns::Turn takeTurn(const Net& net);
};

}  // namespace saker::detail
