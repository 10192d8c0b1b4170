#include "copier.hpp"

#include <algorithm>
#include <cstring>
#include <saker/copies.hpp>
#include <utility>

namespace saker::triton {
namespace {

// A copy in either direction.
struct Link {
  Buffer outer;  // towards the request
  Buffer inner;  // towards the engine
};

bool isOnHost(const Buffer& buffer) { return buffer.place.device == Device::Cpu; }

bool needsPinnedMemory(const Split& split) {
  const auto crosses = [](const Buffer& piece) { return piece.data != nullptr && isOnHost(piece); };
  return !isOnHost(split.whole) && std::ranges::any_of(split.pieces, crosses);
}

void copyByHost(const std::vector<Link>& links, Buffer Link::*from, Buffer Link::*to) {
  for (const Link& link : links) std::memcpy((link.*to).data, (link.*from).data, link.outer.bytes);
}

void copyByGpu(const std::vector<Link>& links, Buffer Link::*from, Buffer Link::*to) {
  if (links.empty()) return;
  std::vector<TensorCopy> copies;
  copies.reserve(links.size());
  for (const Link& link : links) {
    const Shape shape{static_cast<int64_t>(link.outer.bytes)};
    copies.push_back({tensorOver(link.*from, ElementType::UInt8, shape),
                      tensorOver(link.*to, ElementType::UInt8, shape)});
  }
  const auto& [outer, inner] = links.front();
  copyAll(copies, (isOnHost(inner) ? outer : inner).place.index);
}

}  // namespace

Place placeOf(const Engine& engine) {
  return engine.device() == Device::Cpu ? Place{}
                                        : Place{Device::Cuda, engine.options().deviceIndex};
}

Buffer bufferOf(const Tensor& tensor) {
  const Place place =
      tensor.device() == Device::Cpu ? Place{} : Place{Device::Cuda, tensor.deviceIndex()};
  return {static_cast<std::byte*>(tensor.data()), tensor.bytes(), place};
}

Tensor tensorOver(const Buffer& buffer, ElementType type, const Shape& shape) {
  return Tensor::wrap(buffer.data, type, shape, {}, buffer.place.device, buffer.place.index);
}

struct Copier::Routes {
  std::vector<Link> byHost;
  std::vector<Link> byGpu;

  // `mirror` stands for the whole on the host.
  void add(const Split& split, const Buffer& mirror) {
    size_t end = 0;
    bool joins = false;
    for (const Buffer& piece : split.pieces) {
      const size_t offset = std::exchange(end, end + piece.bytes);
      if (piece.bytes == 0) continue;
      const bool isMirrored = piece.data != nullptr && isOnHost(piece) && !isOnHost(split.whole);
      const Buffer inner = split.whole.slice(offset, piece.bytes);
      if (isMirrored) {
        byHost.push_back({piece, mirror.slice(offset, piece.bytes)});
        if (!joins) byGpu.push_back({mirror.slice(offset, 0), inner.slice(0, 0)});
        byGpu.back().inner.bytes = byGpu.back().outer.bytes += piece.bytes;
      } else if (piece.data != nullptr) {
        (isOnHost(piece) ? byHost : byGpu).push_back({piece, inner});
      }
      joins = isMirrored;
    }
  }
};

void Copier::reserve(size_t bytes) {
  if (pinned_.bytes() >= bytes) return;
  const auto grown = static_cast<int64_t>(std::max(bytes, pinned_.bytes() * 3 / 2));
  pinned_ = {};
  pinned_ = context_.allocate(ElementType::UInt8, {grown});
}

Copier::Routes Copier::routesFor(const std::vector<Split>& splits) {
  const auto mirroredBytes = [](const Split& split) {
    return needsPinnedMemory(split) ? split.whole.bytes : 0;
  };
  size_t total = 0;
  for (const Split& split : splits) total += mirroredBytes(split);
  reserve(total);
  Routes routes;
  size_t offset = 0;
  for (const Split& split : splits) {
    const Buffer mirror = bufferOf(pinned_).slice(offset, mirroredBytes(split));
    routes.add(split, mirror);
    offset += mirror.bytes;
  }
  return routes;
}

void Copier::gather(const std::vector<Split>& splits) {
  const Routes routes = routesFor(splits);
  copyByHost(routes.byHost, &Link::outer, &Link::inner);
  copyByGpu(routes.byGpu, &Link::outer, &Link::inner);
}

void Copier::scatter(const std::vector<Split>& splits) {
  const Routes routes = routesFor(splits);
  copyByGpu(routes.byGpu, &Link::inner, &Link::outer);
  copyByHost(routes.byHost, &Link::inner, &Link::outer);
}

}  // namespace saker::triton
