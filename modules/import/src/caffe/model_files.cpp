// Reads Caffe's .prototxt and .caffemodel files.
#include "caffe/model_files.hpp"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "core/limits.hpp"
#include "import/files.hpp"
#include "import/first_text_error.hpp"
#include "protobuf_file.hpp"
#include "saker_caffe.pb.h"

namespace saker::caffe {
namespace {

using google::protobuf::io::Tokenizer;

// Protobuf's text format as a tree of settings.
class TextParser {
 public:
  explicit TextParser(const std::string& source)
      : stream_(source.data(), static_cast<int>(source.size())), tokens_(&stream_, &error_) {
    tokens_.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
    tokens_.set_allow_f_after_float(true);
  }

  Settings parse() {
    advance();
    return fieldsUntil("", 0);
  }

 private:
  const Tokenizer::Token& token() { return tokens_.current(); }

  void advance() {
    tokens_.Next();
    require(error_.description().empty(), error_.description());
  }

  bool take(std::string_view symbol) {
    if (token().text != symbol) return false;
    advance();
    return true;
  }

  void expect(bool found, std::string_view what) {
    if (found) return;
    fail("line ", token().line + 1, ": expected ", what, ", found ",
         token().type == Tokenizer::TYPE_END ? "the end of the file" : "'" + token().text + "'");
  }

  // The end of the file is the empty symbol.
  Settings fieldsUntil(std::string_view closing, int depth) {
    expect(depth <= limits::kNesting, "fewer levels of braces");
    Settings fields;
    while (!take(closing)) {
      expect(token().type == Tokenizer::TYPE_IDENTIFIER, "the name of a field");
      const std::string key = token().text;
      advance();
      expect(take(":") || token().text == "{" || token().text == "<", "':' or '{' after " + key);
      if (take("[")) {
        for (; !take("]"); take(",")) addValue(fields, key, depth);
      } else {
        addValue(fields, key, depth);
      }
      if (!take(",")) take(";");
    }
    return fields;
  }

  void addValue(Settings& fields, const std::string& key, int depth) {
    if (take("{")) return fields.add(key, fieldsUntil("}", depth + 1));
    if (take("<")) return fields.add(key, fieldsUntil(">", depth + 1));
    std::string word;
    if (token().type == Tokenizer::TYPE_STRING) {
      for (; token().type == Tokenizer::TYPE_STRING; advance()) {
        Tokenizer::ParseStringAppend(token().text, &word);
      }
    } else {
      if (take("-")) word = "-";
      expect(token().type != Tokenizer::TYPE_SYMBOL && token().type != Tokenizer::TYPE_END,
             "a value for " + key);
      word += token().text;
      advance();
    }
    fields.add(key, std::move(word));
  }

  FirstTextError error_;
  google::protobuf::io::ArrayInputStream stream_;
  Tokenizer tokens_;
};

HostTensor tensorOf(const file::Blob& blob) {
  const Shape shape = blob.has_shape()
                          ? Shape(blob.shape().dim().begin(), blob.shape().dim().end())
                          : Shape{blob.num(), blob.channels(), blob.height(), blob.width()};
  const auto from = [&](DType type, const auto& list) {
    require(isKnown(shape), "found a blob of shape ", shape);
    return HostTensor::fromBytes(type, shape, list.data(), list.size() * sizeof(*list.data()))
        .converted(DType::Float32);
  };
  if (blob.double_data_size() > 0) return from(DType::Float64, blob.double_data());
  if (!blob.has_raw_data()) return from(DType::Float32, blob.data());
  constexpr DType kRawTypes[] = {DType::Float64, DType::Float32, DType::Float16};
  require(blob.raw_data_type() >= 0 && blob.raw_data_type() < std::ssize(kRawTypes),
          "expected floating-point weights, found the type ", blob.raw_data_type());
  return from(kRawTypes[blob.raw_data_type()], blob.raw_data());
}

template <class Layers>
void collectBlobs(Layers& layers, Blobs& blobs) {
  for (auto& layer : layers) {
    if (layer.blobs().empty()) continue;
    std::vector<HostTensor>& tensors = blobs[layer.name()].emplace_back();
    withContext([&] { return text("the weights of layer '", layer.name(), "'"); },
                [&] {
                  for (const file::Blob& blob : layer.blobs()) tensors.push_back(tensorOf(blob));
                });
    // Frees the numbers now, so that a large model is not held three times.
    layer.mutable_blobs()->DeleteSubrange(0, layer.blobs_size());
  }
}

}  // namespace

Settings readPrototxt(std::string_view bytes) {
  require(!bytes.empty(), "a Caffe model needs its .prototxt file");
  const std::string plain = plainText(bytes);
  require(plain.size() <= INT32_MAX, "the .prototxt is over 2 GiB");
  try {
    return TextParser(plain).parse();
  } catch (const std::exception& error) {
    fail("the .prototxt, ", error.what(), "; ", describeOpening(plain));
  }
}

Blobs readBlobs(std::string_view bytes) {
  file::Net net;
  parseProtobuf(bytes, net, "the weights are not a .caffemodel");
  Blobs blobs;
  collectBlobs(*net.mutable_layer(), blobs);
  collectBlobs(*net.mutable_layers(), blobs);
  return blobs;
}

}  // namespace saker::caffe
