// Tables of names that last only as long as an import.
#pragma once

#include <map>
#include <memory>
#include <memory_resource>
#include <set>
#include <string>

namespace saker {

// A container whose entries lie in blocks of its own, which it frees only at its end. Among the
// graph's memory, each entry would leave a small hole. The compiler's data would then be strewn
// over those, and miss the cache all through a large graph.
template <class Container>
class Scratch {
 public:
  Container& operator*() { return parts_->container; }
  const Container& operator*() const { return parts_->container; }
  Container* operator->() { return &parts_->container; }
  const Container* operator->() const { return &parts_->container; }

 private:
  struct Parts {
    std::pmr::monotonic_buffer_resource memory;
    Container container{&memory};
  };
  std::unique_ptr<Parts> parts_ = std::make_unique<Parts>();
};

using ScratchNames = Scratch<std::pmr::set<std::string, std::less<>>>;
template <class T>
using ScratchByName = Scratch<std::pmr::map<std::string, T, std::less<>>>;

}  // namespace saker
