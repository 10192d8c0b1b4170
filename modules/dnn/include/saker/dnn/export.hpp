// Marks what libsaker.so exports.
#pragma once

#include "saker/types.hpp"

namespace saker::dnn::detail {
struct Access;  // the library's own way into its classes
}
