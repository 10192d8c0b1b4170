// The one cache: what it keeps, and who waits for whom.
#include "core/lru_cache.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <future>

namespace saker {
namespace {

using Cache = LruCache<int, int>;

// Returns whether it had to be made.
bool ask(Cache& cache, int key) {
  bool made = false;
  cache.get(key, [&] {
    made = true;
    return std::make_shared<int>(key);
  });
  return made;
}

TEST(LruCache, DropsWhatWasUsedLongestAgo) {
  Cache cache({.entries = 2});
  for (const int key : {1, 2, 1, 3}) ask(cache, key);
  EXPECT_FALSE(ask(cache, 1));
  EXPECT_FALSE(ask(cache, 3));
  EXPECT_TRUE(ask(cache, 2));
}

TEST(LruCache, KeepsToItsBytesButForTheLastValue) {
  Cache cache({.bytes = 10}, [](const auto& value) { return static_cast<size_t>(*value); });
  for (const int key : {3, 4, 2}) ask(cache, key);
  EXPECT_EQ(cache.size(), 3);
  ask(cache, 5);
  EXPECT_EQ(cache.size(), 2);
  ask(cache, 50);
  EXPECT_EQ(cache.size(), 1);
  EXPECT_FALSE(ask(cache, 50));
}

TEST(LruCache, FindsWhatOthersStillHold) {
  Cache cache({.entries = 0});
  auto held = cache.get(-1, [] { return std::make_shared<int>(7); });
  for (int key = 0; key < 1000; ++key) ask(cache, key);
  EXPECT_EQ(cache.find(-1), held);
  held.reset();
  EXPECT_EQ(cache.find(-1), nullptr);
}

TEST(LruCache, ReplacesAValue) {
  Cache cache({});
  ask(cache, 1);
  cache.replace(1, std::make_shared<int>(9));
  EXPECT_EQ(*cache.find(1), 9);
  EXPECT_EQ(cache.size(), 1);
}

TEST(LruCache, MakesAValueOnceForThreadsThatAskTogether) {
  constexpr int kKeys = 200;
  Cache cache({});
  std::atomic<int> made = 0;
  const auto askAll = [&] {
    for (int key = 0; key < kKeys; ++key) made += ask(cache, key) ? 1 : 0;
  };
  const auto other = std::async(std::launch::async, askAll);
  askAll();
  other.wait();
  EXPECT_EQ(made, kKeys);
}

}  // namespace
}  // namespace saker
