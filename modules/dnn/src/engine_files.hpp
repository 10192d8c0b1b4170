// A Net from an engine file.
#pragma once

#include <string_view>

#include "saker/dnn/net.hpp"

namespace saker::dnn {

Net netFromEngineFile(const std::string& path);
Net netFromEngineBytes(std::string_view bytes);

}  // namespace saker::dnn
