// The frame of an engine file: a header, tagged sections and a checksum.
#include "container.hpp"

#include <zlib.h>

#include "codec.hpp"

namespace saker::engine_file {
namespace {

constexpr uint32_t kVersion = 1;
constexpr uint32_t kRequiredFlag = 1;
constexpr size_t kTagBytes = 4;
constexpr size_t kChecksumBytes = sizeof(uint32_t);
constexpr size_t kSectionHeaderBytes = kTagBytes + sizeof(uint32_t) + sizeof(uint64_t);
// The header is the same in every version. Its own checksum tells a newer or a cut file from one
// whose version or size was altered.
constexpr size_t kHeaderBytes =
    kMagic.size() + sizeof(uint32_t) + sizeof(uint64_t) + kChecksumBytes;

uint32_t checksumOf(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

bool endsWithItsChecksum(std::string_view bytes) {
  const size_t covered = bytes.size() - kChecksumBytes;
  return Reader(bytes.substr(covered)).fixed<uint32_t>() == checksumOf(bytes.substr(0, covered));
}

void checkWhole(std::string_view bytes) {
  require(bytes.starts_with(kMagic) || kMagic.starts_with(bytes),
          "this is no engine file, or its first bytes were altered; it begins with '",
          bytes.substr(0, kHeaderBytes), "'");
  require(bytes.size() >= kHeaderBytes, "the engine file is cut short: found ", bytes.size(),
          " bytes, fewer than its header takes");
  Reader header(bytes.substr(kMagic.size()));
  const auto version = header.fixed<uint32_t>();
  const auto size = header.fixed<uint64_t>();
  require(endsWithItsChecksum(bytes.substr(0, kHeaderBytes)),
          "the engine file was altered: its header, which gives format version ", version,
          ", does not match its checksum");
  require(version <= kVersion, "the engine file is newer than this release of Saker: found format ",
          "version ", version, ", expected at most ", kVersion);
  require(bytes.size() >= size, "the engine file is cut short: expected ", size, " bytes, found ",
          bytes.size());
  require(bytes.size() == size, "the engine file was altered: expected ", size, " bytes, found ",
          bytes.size());
  require(version > 0 && size >= kHeaderBytes + kChecksumBytes && endsWithItsChecksum(bytes),
          "the engine file was altered: its contents do not match its checksum");
}

}  // namespace

std::string joinSections(const std::vector<Section>& sections) {
  uint64_t size = kHeaderBytes + kChecksumBytes;
  for (const Section& section : sections) size += kSectionHeaderBytes + section.content.size();

  Writer out;
  out.bytes.reserve(size);
  out.bytes += kMagic;
  out.fixed(kVersion);
  out.fixed(size);
  out.fixed(checksumOf(out.bytes));
  for (const Section& section : sections) {
    out.bytes += section.tag;
    out.fixed<uint32_t>(section.required ? kRequiredFlag : 0);
    out.fixed<uint64_t>(section.content.size());
    out.bytes += section.content;
  }
  out.fixed(checksumOf(out.bytes));
  return std::move(out.bytes);
}

std::vector<Section> splitSections(std::string_view bytes) {
  checkWhole(bytes);
  Reader in(bytes.substr(kHeaderBytes, bytes.size() - kHeaderBytes - kChecksumBytes));
  std::vector<Section> sections;
  while (!in.atEnd()) {
    Section& section = sections.emplace_back();
    section.tag = in.take(kTagBytes);
    section.required = (in.fixed<uint32_t>() & kRequiredFlag) != 0;
    section.content = in.take(in.fixed<uint64_t>());
  }
  return sections;
}

}  // namespace saker::engine_file
