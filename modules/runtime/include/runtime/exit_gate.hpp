// Lets the process exit while other threads are inside Saker. Exit destroys the globals of every
// library under those threads, so it first waits for them to leave, and none comes back in.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace saker {

class ExitGate {
 public:
  // It closes when exit begins. Each shared library has a copy of this function, so the CUDA
  // backend is given the gate instead.
  static ExitGate& ofProcess();

  // Where the gate is closed, this pauses for longer than an exit takes. A process that is still
  // there then is waiting for this thread, which therefore goes on.
  void pass(const std::function<void()>& work);
  // Returns false, and does nothing, where the gate is closed.
  bool passIfOpen(const std::function<void()>& work);
  // Ends long work early, by an error that pass() holds back.
  void requireOpen();

  // Waits for the other threads that are inside. The calling thread can still pass.
  void close();

 private:
  bool isClosedHere() const;  // under the lock
  bool enter();
  void leave();
  void pause();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::thread::id> inside_;  // once for each level
  std::thread::id closer_;               // no thread's while the gate is open
};

}  // namespace saker
