// OpenCV's header, with another name for the virtual setNet. Its compiled code would take Saker's
// Net for OpenCV's, and the linker cannot see that.
#pragma once
#pragma GCC system_header  // for include_next

#define setNet setNetNeedsOpenCvsOwnDnn
#include_next <opencv2/mcc/checker_detector.hpp>
#undef setNet
