// Bounds the tensors that reading one model makes. A few bytes of a file can stand for gigabytes,
// as a constant that repeats a value or one that is converted again for each of its readers.
#pragma once

#include <cstddef>

namespace saker {

// While one lives, every Tensor that its thread allocates counts against it.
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
