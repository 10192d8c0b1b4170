// Registers tests whose names are only known at run time.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <iostream>

namespace saker::test {

class FunctionTest : public testing::Test {
 public:
  explicit FunctionTest(std::function<void()> body) : body_(std::move(body)) {}
  void TestBody() override { body_(); }

 private:
  std::function<void()> body_;
};

inline void addTest(const std::string& suite, const std::string& name,
                    const std::function<void()>& body) {
  testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                        [body] { return new FunctionTest(body); });
}

// For main(): `addAndRun` adds the tests and gives the result of RUN_ALL_TESTS.
inline int runTests(int argc, char** argv, int (*addAndRun)()) {
  try {
    testing::InitGoogleTest(&argc, argv);
    return addAndRun();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace saker::test
