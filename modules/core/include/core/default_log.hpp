// Where the messages go that no LogScope takes.
#pragma once

#include "saker/log.hpp"

namespace saker {

// An empty callback stands for OpenCV's logger.
void setDefaultLog(LogCallback callback);

}  // namespace saker
