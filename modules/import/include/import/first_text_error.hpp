// Keeps the first error that protobuf meets in a file of its text format.
#pragma once

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/stubs/common.h>

#include "core/error.hpp"

namespace saker {

class FirstTextError final : public google::protobuf::io::ErrorCollector {
 public:
  // Empty while there is none.
  const std::string& description() const { return description_; }

#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int /*column*/, absl::string_view message) override {
    keep(line, std::string(message));
  }
#else
  void AddError(int line, int /*column*/, const std::string& message) override {
    keep(line, message);
  }
#endif

 private:
  void keep(int line, const std::string& message) {
    if (description_.empty()) description_ = text("line ", line + 1, ": ", message);
  }

  std::string description_;
};

}  // namespace saker
