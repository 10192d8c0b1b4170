// The libFuzzer target of the reader that SAKER_FUZZ_READER names.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#include "mutator.hpp"

namespace {

const saker::fuzz::Reader& fuzzedReader() { return saker::fuzz::readerNamed(SAKER_FUZZ_READER); }

}  // namespace

extern "C" [[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const uint8_t* data,
                                                                     size_t size) {
  const std::string fault = faultOn(fuzzedReader(), {reinterpret_cast<const char*>(data), size});
  if (fault.empty()) return 0;
  std::fprintf(stderr, "SUMMARY: internal error: %s\n", fault.c_str());
  std::abort();
}

extern "C" [[gnu::visibility("default")]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                                                         size_t most,
                                                                         unsigned seed) {
  const std::string bytes =
      saker::fuzz::mutated({reinterpret_cast<char*>(data), size}, fuzzedReader().encoding, seed);
  return bytes.copy(reinterpret_cast<char*>(data), most);
}

// Tensors and arenas are aligned. Large ones fail here as on a machine with little memory, which
// keeps runs short where sizes depend on data.
void* operator new(size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  constexpr size_t kMostBytes = 4 << 20;
  void* memory = nullptr;
  if (bytes <= kMostBytes) posix_memalign(&memory, static_cast<size_t>(alignment), bytes);
  return memory;
}

void* operator new(size_t bytes, std::align_val_t alignment) {
  void* memory = operator new(bytes, alignment, std::nothrow);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
