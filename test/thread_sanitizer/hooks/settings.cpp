// The sanitizer's options, and the reports that it leaves out.

// Each report takes seconds, and one race in a loop makes hundreds.
extern "C" const char* __tsan_default_options() { return "halt_on_error=1"; }

// The last of two threads to let go of an exception frees it. They are ordered by an atomic count
// inside libstdc++, which the sanitizer cannot see.
extern "C" const char* __tsan_default_suppressions() {
  return "race:std::__exception_ptr::exception_ptr::_M_release\n"
         "race:cv::Exception::~Exception\n";
}
