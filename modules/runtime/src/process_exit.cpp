// Closes the process's gate before exit destroys anything.
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <new>

#include "core/error.hpp"
#include "runtime/exit_gate.hpp"

namespace saker {
namespace {

void closeGate() { ExitGate::ofProcess().close(); }

// Exit handlers and globals go in reverse, so those of libraries that load during tuning would go
// before any handler of ours. The main thread's thread-local objects go before them all.
struct FirstToGo {
  FirstToGo() = default;
  FirstToGo(const FirstToGo&) = delete;
  FirstToGo& operator=(const FirstToGo&) = delete;
  ~FirstToGo() { closeGate(); }
};

void watchMainThread() {
  if (gettid() != getpid()) return;
  thread_local const FirstToGo watcher;
}

__attribute__((constructor)) void whenLoaded() { watchMainThread(); }

}  // namespace

ExitGate& ExitGate::ofProcess() {
  // It is never destroyed, as threads wait at it until the process is gone.
  static ExitGate* const gate = [] {
    const auto forgetOtherThreads = [] { new (&ofProcess()) ExitGate; };
    require(
        std::atexit(closeGate) == 0 && pthread_atfork(nullptr, nullptr, forgetOtherThreads) == 0,
        "no room for an exit handler");
    return new ExitGate;
  }();
  return *gate;
}

}  // namespace saker
