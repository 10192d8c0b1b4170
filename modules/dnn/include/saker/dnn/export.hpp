// Marks what libsaker.so exports.
#pragma once

#define SAKER_API __attribute__((visibility("default")))

namespace saker::dnn::detail {
struct Access;  // the library's own way into its classes
}
