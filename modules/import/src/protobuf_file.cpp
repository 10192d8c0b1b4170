// Protobuf says only whether parsing failed. The place is found by parsing one field at a time.
#include "protobuf_file.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "import/files.hpp"

namespace saker {
namespace {

using google::protobuf::MessageLite;
using google::protobuf::io::CodedInputStream;

const uint8_t* wireBytes(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

bool parsesAs(std::string_view bytes, MessageLite& message) {
  CodedInputStream stream(wireBytes(bytes), static_cast<int>(bytes.size()));
  // A subgraph lies three messages under its parent, and has a few more under it.
  stream.SetRecursionLimit(3 * (limits::kNesting + 4));
  return message.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

void appendVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

// `field` inside the fields with these tags, the outermost first.
std::string enclosed(std::string_view field, const std::vector<uint32_t>& tags) {
  std::string heads;
  for (auto tag = tags.rbegin(); tag != tags.rend(); ++tag) {
    std::string head;
    appendVarint(head, *tag);
    appendVarint(head, heads.size() + field.size());
    heads.insert(0, head);
  }
  return heads.append(field);
}

// Reads a field's number, or the length of its content. A tag's last three bits tell which it has.
bool readUpToContent(CodedInputStream& stream, uint32_t tag, uint32_t& length) {
  enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLength = 2, kFixed32 = 5 };
  uint64_t number = 0;
  switch (tag & 7) {
    case kVarint:
      return stream.ReadVarint64(&number);
    case kFixed64:
      return stream.Skip(8);
    case kLength:
      return stream.ReadVarint32(&length);
    case kFixed32:
      return stream.Skip(4);
    default:
      return false;
  }
}

// `bytes` start at `offset` in the file, and are the content of the fields with these tags.
std::string describeFault(std::string_view bytes, size_t offset, std::vector<uint32_t> tags,
                          MessageLite& message) {
  constexpr size_t kDeepestSearch = 4;  // each level parses the same bytes again
  CodedInputStream stream(wireBytes(bytes), static_cast<int>(bytes.size()));
  size_t start = 0;
  for (; start < bytes.size() && tags.size() <= kDeepestSearch; start = stream.CurrentPosition()) {
    const uint32_t tag = stream.ReadTag();
    uint32_t length = 0;
    if (!readUpToContent(stream, tag, length)) break;
    const size_t content = stream.CurrentPosition();
    if (length > bytes.size() - content) {
      if (!tags.empty()) break;
      return text("the record at byte ", start, " ends at byte ", content + length,
                  ", but the file has ", bytes.size());
    }
    if (!stream.Skip(static_cast<int>(length))) break;
    if (parsesAs(enclosed(bytes.substr(start, content + length - start), tags), message)) continue;
    if (length == 0) break;
    tags.push_back(tag);
    return describeFault(bytes.substr(content, length), offset + content, std::move(tags), message);
  }
  return text("the record at byte ", offset + start, " cannot be read");
}

}  // namespace

void parseProtobuf(std::string_view bytes, MessageLite& message, std::string_view refusal) {
  require(bytes.size() <= INT32_MAX, refusal, ", which holds at most 2 GB; found ", bytes.size(),
          " bytes");
  if (parsesAs(bytes, message)) return;
  fail(refusal, ", or one that is cut short or damaged: ", describeFault(bytes, 0, {}, message),
       "; ", describeOpening(bytes));
}

}  // namespace saker
