// Counts the bytes of a thread's new tensors.
#include "core/import_budget.hpp"

#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace saker {
namespace {

thread_local ImportBudget* currentBudget = nullptr;

}  // namespace

ImportBudget::ImportBudget()
    : outer_(std::exchange(currentBudget, this)), allowed_(limits::kImportedBytes) {}

ImportBudget::~ImportBudget() { currentBudget = outer_; }

void ImportBudget::allowForFile(size_t bytes) {
  if (currentBudget != nullptr)
    currentBudget->allowed_ += limits::kImportedBytesPerFileByte * bytes;
}

void ImportBudget::spend(size_t bytes) {
  if (currentBudget == nullptr) return;
  currentBudget->spent_ += bytes;
  require(currentBudget->spent_ <= currentBudget->allowed_, "reading the model takes ",
          currentBudget->spent_, " bytes; the limit for files of its size is ",
          currentBudget->allowed_);
}

}  // namespace saker
