// Bounds the memory that reading one model takes. A few bytes of a file can stand for gigabytes, as
// a constant that repeats a value, or a long name or list that is copied for each of many nodes.
#pragma once

#include <cstddef>

namespace saker {

// While one lives, its thread's new tensors, nodes and names count against it.
class ImportBudget {
 public:
  ImportBudget();
  ~ImportBudget();
  ImportBudget(const ImportBudget&) = delete;
  ImportBudget& operator=(const ImportBudget&) = delete;

  // Both do nothing on a thread that has no budget.
  static void allowForFile(size_t bytes);
  static void spend(size_t bytes);

 private:
  ImportBudget* outer_;
  size_t allowed_;
  size_t spent_ = 0;
};

}  // namespace saker
