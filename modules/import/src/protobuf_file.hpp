// Parses a binary protobuf file, with an error that says where it is cut or damaged.
#pragma once

#include <string_view>

namespace google::protobuf {
class MessageLite;
}

namespace saker {

// `refusal` opens the error, as "not an ONNX model".
void parseProtobuf(std::string_view bytes, google::protobuf::MessageLite& message,
                   std::string_view refusal);

}  // namespace saker
