// Saker's threads may hold its locks when they log, so messages wait until a call returns.
#include "interpreter.hpp"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <saker/inference.hpp>
#include <thread>

namespace saker::python {
namespace {

using Messages = std::vector<std::pair<LogLevel, std::string>>;

constexpr std::string_view kRaised = "Python raised ";

// Never destroyed, as threads may outlast the interpreter.
struct Shared {
  nb::object errorType;
  nb::object log;
  nb::object progress;
  std::mutex mutex;
  Messages messages;
  std::atomic<int> callsIntoPython = 0;
  std::atomic<std::thread::id> exitingThread;
};
Shared& shared = *new Shared;

thread_local int unlockedDepth = 0;
thread_local std::optional<nb::python_error> raised;

// Counts a call into Python, which the exit waits for. Python would end its thread in the middle of
// frames that cannot be unwound.
class Visit {
 public:
  Visit() { ++shared.callsIntoPython; }
  ~Visit() { --shared.callsIntoPython; }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  static bool isAllowed() {
    const std::thread::id exiting = shared.exitingThread;
    return exiting == std::thread::id() ||
           (exiting == std::this_thread::get_id() && nb::is_alive());
  }
};

void awaitVisits() {
  using namespace std::chrono_literals;
  shared.exitingThread = std::this_thread::get_id();
  const auto end = std::chrono::steady_clock::now() + 20s;
  while (shared.callsIntoPython > 0 && std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(1ms);
  }
}

// Up to 3.13, Python ends a daemon thread that asks for the GIL during the exit by unwinding it,
// which aborts in a destructor. Later versions hold the thread, as this does.
void retakeGil(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

void deliverLog() {
  Messages messages;
  {
    const std::lock_guard lock(shared.mutex);
    messages.swap(shared.messages);
  }
  if (messages.empty()) return;
  const Visit visit;
  if (!Visit::isAllowed()) return;
  for (const auto& [level, message] : messages) shared.log(static_cast<int>(level), message);
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  std::optional<nb::python_error> original = std::move(raised);
  raised.reset();
  try {
    std::rethrow_exception(thrown);
  } catch (const cv::Exception& error) {
    if (original && error.err.find(kRaised) != std::string::npos) return original->restore();
    PyErr_SetObject(shared.errorType.ptr(), nb::cast(error.err).ptr());
  }
}

}  // namespace

Unlocked::Unlocked() : state_(PyEval_SaveThread()) { ++unlockedDepth; }

Unlocked::~Unlocked() {
  retakeGil(state_);
  --unlockedDepth;
  if (std::uncaught_exceptions() == 0) raised.reset();
  try {
    deliverLog();
  } catch (nb::python_error& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) {
      PyErr_SetInterrupt();
    } else {
      error.discard_as_unraisable("Saker's log");
    }
  }
}

void callPython(const std::function<void()>& work) {
  const Visit visit;
  if (!Visit::isAllowed()) fail("Python is exiting");
  const nb::gil_scoped_acquire gil;
  try {
    work();
  } catch (nb::python_error& error) {
    const std::string message = std::string(kRaised) + nb::repr(error.value()).c_str();
    if (unlockedDepth > 0) raised.emplace(std::move(error));
    fail(message);
  }
}

void showProgress(const char* task, double share) {
  callPython([&] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    deliverLog();
    shared.progress(task, share);
  });
}

void fail(const std::string& message) {
  cv::Exception error(cv::Error::StsError, message, "", "", 0);
  error.msg = message;
  throw error;
}

void bindInterpreter(nb::module_& module) {
  nb::register_exception_translator(translate);
  nb::set_leak_warnings(false);  // daemon threads keep their objects
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(awaitVisits, WithoutGil()));
  const auto unlock = [] { shared.mutex.unlock(); };
  pthread_atfork([] { shared.mutex.lock(); }, unlock, unlock);

  module.def(
      "set_hooks",
      [](nb::type_object error, nb::callable log, nb::callable progress) {
        shared.errorType = std::move(error);
        shared.log = std::move(log);
        shared.progress = std::move(progress);
        setLogCallback([](LogLevel level, const std::string& message) {
          const std::lock_guard lock(shared.mutex);
          shared.messages.emplace_back(level, message);
        });
      },
      "error"_a, "log"_a, "progress"_a);
}

}  // namespace saker::python
