// Tensors in files: NumPy's .npy, and ONNX's .pb.
#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <deque>

#include "core/draft_file.hpp"
#include "core/letters.hpp"
#include "import/files.hpp"
#include "import/import.hpp"
#include "onnx/onnx.hpp"

namespace saker {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read as little-endian");

constexpr std::string_view kMagic = "\x93NUMPY";

struct NpyType {
  std::string_view code;
  DType type;
};

// NumPy has no bfloat16 of its own: it saves the one of ml_dtypes as two untyped bytes.
constexpr NpyType kNpyTypes[] = {
    {"f4", DType::Float32},  {"f8", DType::Float64}, {"i1", DType::Int8},  {"i2", DType::Int16},
    {"i4", DType::Int32},    {"i8", DType::Int64},   {"u1", DType::UInt8}, {"u2", DType::UInt16},
    {"u4", DType::UInt32},   {"u8", DType::UInt64},  {"b1", DType::Bool},  {"f2", DType::Float16},
    {"V2", DType::BFloat16},
};

std::string_view withoutLeading(std::string_view text, std::string_view letters) {
  return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

// The header is a Python dictionary; this is its text from one key's value on.
std::string_view valueOf(std::string_view header, std::string_view key) {
  const size_t start = header.find(key);
  require(start != std::string_view::npos, "the .npy header has no '", key, "'");
  return withoutLeading(header.substr(start + key.size()), "'\": ");
}

Shape parseShape(std::string_view tuple) {
  Shape shape;
  require(tuple.starts_with('('), "the .npy header's shape is not a tuple");
  for (tuple = withoutLeading(tuple, "( "); !tuple.starts_with(')');) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(tuple.data(), tuple.data() + tuple.size(), size);
    require(error == std::errc() && size >= 0, "the .npy header's shape is not a list of sizes");
    shape.push_back(size);
    tuple = withoutLeading(tuple.substr(static_cast<size_t>(end - tuple.data())), "L, ");
  }
  return shape;
}

// Takes `size` bytes off the front.
std::string_view take(std::string_view& bytes, size_t size) {
  require(size <= bytes.size(), "the file is cut short inside its .npy header");
  const std::string_view front = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return front;
}

std::string_view takeHeader(std::string_view& bytes) {
  const int version = static_cast<uint8_t>(take(bytes, kMagic.size() + 2)[kMagic.size()]);
  require(version >= 1 && version <= 3, "expected .npy version 1 to 3, found ", version);
  const std::string_view sizeBytes = take(bytes, version == 1 ? 2 : 4);
  uint32_t size = 0;
  std::memcpy(&size, sizeBytes.data(), sizeBytes.size());
  return take(bytes, size);
}

HostTensor parseNpy(std::string_view bytes) {
  const std::string_view header = takeHeader(bytes);
  std::string_view description = valueOf(header, "descr");
  description = description.substr(0, description.find_first_of("'\""));
  const auto* found =
      std::ranges::find(kNpyTypes, withoutLeading(description, "<>|="), &NpyType::code);
  require(found != std::end(kNpyTypes),
          "expected integers, floats or bools, found the NumPy type '", description, "'");

  Shape shape = parseShape(valueOf(header, "shape"));
  const size_t elementSize = sizeOf(found->type);
  require(bytes.size() % elementSize == 0 &&
              bytes.size() / elementSize == static_cast<size_t>(elementCount(shape)),
          "the file is cut short or too long: expected ", shape, " of ", found->type, ", found ",
          bytes.size(), " bytes");
  const bool isFortran = valueOf(header, "fortran_order").starts_with("True");
  if (isFortran) std::ranges::reverse(shape);

  HostTensor tensor = HostTensor::fromBytes(found->type, shape, bytes.data(), bytes.size());
  const std::span stored(static_cast<uint8_t*>(tensor.data()), tensor.bytes());
  if (description.starts_with('>')) {
    for (size_t at = 0; at < stored.size(); at += elementSize) {
      std::ranges::reverse(stored.subspan(at, elementSize));
    }
  }
  if (!isFortran) return tensor;
  Ints reversed = identityPermutation(tensor.rank());
  std::ranges::reverse(reversed);
  return tensor.transposed(reversed);
}

std::string npyHeader(const HostTensor& tensor) {
  std::string header = text("{'descr': '", sizeOf(tensor.type()) == 1 ? "|" : "<",
                            std::ranges::find(kNpyTypes, tensor.type(), &NpyType::type)->code,
                            "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : tensor.shape()) header += text(header.ends_with('(') ? "" : ", ", size);
  header += tensor.rank() == 1 ? ",), }" : "), }";

  // The elements start at a multiple of 64 bytes.
  constexpr int64_t kPrefixSize = kMagic.size() + 4;
  const int64_t size = roundUp(kPrefixSize + std::ssize(header) + 1, 64) - kPrefixSize;
  header.resize(static_cast<size_t>(size - 1), ' ');
  const std::string versionAndSize{1, 0, static_cast<char>(size), static_cast<char>(size >> 8)};
  return text(kMagic, versionAndSize, header, "\n");
}

}  // namespace

HostTensor readTensorFile(const std::filesystem::path& file) {
  return withContext([&] { return text("'", file.string(), "'"); },
                     [&] {
                       const std::string bytes = readFile(file);
                       if (bytes.starts_with(kMagic)) return parseNpy(bytes);
                       require(!bytes.starts_with("PK\x03\x04"),
                               "expected a .npy file, found a zip archive such as .npz; save one "
                               "array with numpy.save");
                       require(inLowerCase(file.extension()) == ".pb",
                               "expected a .npy file or an ONNX tensor in a .pb file; ",
                               describeOpening(bytes));
                       return parseOnnxTensor(bytes);
                     });
}

void writeNpyFile(const std::filesystem::path& file, const HostTensor& tensor) {
  writeNpyFiles({{file, tensor}});
}

void writeNpyFiles(const std::vector<std::pair<std::filesystem::path, HostTensor>>& files) {
  constexpr size_t kMostOpenDrafts = 128;
  std::deque<DraftFile> drafts;
  size_t index = 0;
  const auto describeFile = [&] {
    return text("cannot write '", files[index].first.string(), "'");
  };
  withContext(describeFile, [&] {
    for (index = 0; index < files.size(); ++index) {
      const auto& [file, tensor] = files[index];
      const std::string_view elements(static_cast<const char*>(tensor.data()), tensor.bytes());
      drafts.emplace_back(file,
                          std::initializer_list<std::string_view>{npyHeader(tensor), elements});
      if (index >= kMostOpenDrafts) drafts.back().close();
    }
    for (index = 0; index < files.size(); ++index) drafts[index].commit();
  });
}

}  // namespace saker
