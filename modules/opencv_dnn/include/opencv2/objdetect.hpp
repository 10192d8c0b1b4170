// Saker's face models, and the rest of OpenCV's objdetect if that is installed.
#pragma once
#pragma GCC system_header  // for include_next

#include <opencv2/objdetect/face.hpp>

#if __has_include_next(<opencv2/objdetect.hpp>)
#include_next <opencv2/objdetect.hpp>
#endif
