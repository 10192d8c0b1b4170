// Marks what libsaker.so exports.
#pragma once

#include "saker/types.hpp"

// Outside saker::dnn, whose names programs use beside cv::detail.
namespace saker::detail {
struct Access;  // the library's own way into its classes
}
