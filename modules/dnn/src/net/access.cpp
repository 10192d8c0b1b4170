// Between a Net and what stands behind it.
#include "net/access.hpp"

#include "net/net_impl.hpp"

namespace saker::detail {

Access::Net Access::makeNet(LoadedModel model) {
  Net net;
  net.impl_ = std::make_shared<NetImpl>(std::move(model));
  return net;
}

Access::NetImpl& Access::loaded(const Net& net) { return net.impl_->loaded(); }

Turns::Turn Access::takeTurn(const Net& net) { return net.impl_->takeTurn(); }

}  // namespace saker::detail
