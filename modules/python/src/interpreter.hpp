// Between Saker's threads and Python's: the GIL, callbacks, errors, the log and the exit.
#pragma once

#include <functional>
#include <opencv2/core.hpp>

#include "casters.hpp"

namespace saker::python {

// Lets other Python threads run while it lives. Its end hands what was logged meanwhile to Python.
class Unlocked {
 public:
  Unlocked();
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  PyThreadState* state_;
};

using WithoutGil = nb::call_guard<Unlocked>;

template <class Work>
auto withoutGil(const Work& work) {
  const Unlocked unlocked;
  return work();
}

// Runs `work` with the GIL, on any thread. A Python exception leaves as an error of Saker's, and
// becomes itself again if it gets back to Python on this thread.
void callPython(const std::function<void()>& work);

// Each throws if Ctrl-C was pressed.
void showProgress(const char* task, double share);
inline void showTuning(double share) { showProgress("Tuning", share); }

// Raises saker.Error.
[[noreturn]] void fail(const std::string& message);

void bindInterpreter(nb::module_& module);

}  // namespace saker::python
