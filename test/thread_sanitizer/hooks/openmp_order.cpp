// Wraps libgomp's entry points, and tells the sanitizer the order that OpenMP guarantees and no
// more: between a team's start, its barriers and its end, its threads are still concurrent.
#include <sanitizer/tsan_interface.h>

#include <utility>

#include "next_definition.hpp"

namespace {

struct Team {
  void (*body)(void*);
  void* data;
  // Only the addresses of these matter.
  char start = 0;
  char end = 0;
  char barriers[2] =
      {};  // in turn, as a thread may reach the next before another has left this one
};

struct Membership {
  Team* team = nullptr;
  unsigned barriersPassed = 0;
};

thread_local Membership membership;

void runAsMember(void* address) {
  auto* team = static_cast<Team*>(address);
  __tsan_acquire(&team->start);
  const Membership outer = std::exchange(membership, {team});
  team->body(team->data);
  membership = outer;
  __tsan_release(&team->end);
}

}  // namespace

extern "C" {

void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  static const auto real = nextDefinition<decltype(GOMP_parallel)>(__func__);
  Team team{body, data};
  __tsan_release(&team.start);
  real(runAsMember, &team, threads, flags);
  __tsan_acquire(&team.end);
}

void GOMP_barrier() {
  static const auto real = nextDefinition<decltype(GOMP_barrier)>(__func__);
  if (membership.team == nullptr) return real();
  char* barrier = &membership.team->barriers[membership.barriersPassed++ % 2];
  __tsan_release(barrier);
  real();
  __tsan_acquire(barrier);
}

void GOMP_critical_name_start(void** name) {
  static const auto real = nextDefinition<decltype(GOMP_critical_name_start)>(__func__);
  real(name);
  __tsan_acquire(name);
}

void GOMP_critical_name_end(void** name) {
  static const auto real = nextDefinition<decltype(GOMP_critical_name_end)>(__func__);
  __tsan_release(name);
  real(name);
}

}  // extern "C"
