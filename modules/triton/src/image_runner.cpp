#include "image_runner.hpp"

#include <cstring>
#include <nlohmann/json.hpp>
#include <saker/copies.hpp>

#include "copier.hpp"
#include "signature.hpp"

namespace saker::triton {
namespace {

constexpr const char* kImageInput = "image";
constexpr const char* kPredictionOutput = "prediction";
// Each element of a tensor of strings follows its length.
using Length = uint32_t;

nlohmann::json onePortNamed(const char* name) {
  const nlohmann::json port{{"name", name}, {"data_type", "TYPE_STRING"}, {"dims", Shape{1}}};
  return nlohmann::json::array({port});
}

Buffer bufferOver(std::string& bytes) {
  return {reinterpret_cast<std::byte*>(bytes.data()), bytes.size()};
}

// Either may be in a client's shared memory on a GPU.
void copyBytes(const Buffer& source, const Buffer& destination) {
  if (source.bytes == 0) return;
  const Shape shape{static_cast<int64_t>(source.bytes)};
  copyAll({{tensorOver(source, ElementType::UInt8, shape),
            tensorOver(destination, ElementType::UInt8, shape)}},
          std::max(source.place.index, destination.place.index));
}

std::string joined(const Input& input) {
  std::string bytes(input.bytes, '\0');
  size_t offset = 0;
  for (const Buffer& piece : input.pieces) {
    copyBytes(piece, bufferOver(bytes).slice(offset, piece.bytes));
    offset += piece.bytes;
  }
  return bytes;
}

std::string_view takeString(std::string_view& rest) {
  Length length = 0;
  expect(rest.size() >= sizeof(length), "the input has fewer images than its shape");
  std::memcpy(&length, rest.data(), sizeof(length));
  const std::string_view string = rest.substr(sizeof(length), length);
  expect(string.size() == length, "an image has fewer bytes than its length says");
  rest.remove_prefix(sizeof(length) + length);
  return string;
}

}  // namespace

// A request has a batch axis also where the model's rows must not meet, so that clients need not
// know.
void completeForImages(nlohmann::json& config, const Engine& model, const Settings& settings) {
  if (config.value("max_batch_size", 0) == 0) {
    config["max_batch_size"] =
        std::max<int64_t>(largestBatchOf(model, settings.defaultMaxBatch), 1);
  }
  if (config["input"].empty()) config["input"] = onePortNamed(kImageInput);
  if (config["output"].empty()) config["output"] = onePortNamed(kPredictionOutput);
}

void checkImagePorts(const nlohmann::json& config) {
  const auto isOnly = [&](const char* kind, const char* name) {
    const nlohmann::json ports = config.value(kind, nlohmann::json::array());
    return ports.size() == 1 && ports[0].at("name") == name && !ports[0].contains("reshape") &&
           ports[0].at("data_type") == "TYPE_STRING" && ports[0].at("dims") == Shape{1};
  };
  expect(isOnly("input", kImageInput) && isOnly("output", kPredictionOutput),
         "with the parameter 'predict', the input is '", kImageInput, "' and the output is '",
         kPredictionOutput, "', each of TYPE_STRING and dims [1]");
}

ImageRunner::ImageRunner(const Engine& engine, const Settings& settings)
    : settings_(settings), predictor_(engine, settings.predictor) {
  warmUp();
}

// The second run of a size captures its CUDA graph, unless memory has grown since the first. Black
// images are not FP16's first real frame. The CPU has no graphs, and its plans take milliseconds.
void ImageRunner::warmUp() const {
  const cv::Mat black =
      cv::Mat::zeros(predictor_.options().size.value_or(cv::Size(640, 480)), CV_8UC3);
  predictor_.predict(black);
  if (predictor_.engine().device() == Device::Cpu) return;
  for (int pass = 0; pass < 3; ++pass) {
    for (int count = 1; count <= settings_.predictor.maxBatch; ++count) {
      predictor_(std::vector<Image>(count, black));
    }
  }
}

Job ImageRunner::admit(Request& request) const {
  Job job{.request = &request, .inputs = {request.input(kImageInput)}};
  job.rows = job.inputs[0].shape.at(0);
  const auto checkSize = [&](size_t bytes) {
    expect(bytes <= settings_.maxInputBytes, "an image of ", bytes, " bytes is over the limit of ",
           settings_.maxInputBytes >> 20, " MiB (max_input_mib)");
  };
  expect(job.rows > 0, "the request has no image");
  checkSize(std::max(job.inputs[0].bytes / job.rows, sizeof(Length)) - sizeof(Length));
  const std::string bytes = joined(job.inputs[0]);
  std::string_view rest = bytes;
  for (int64_t row = 0; row < job.rows; ++row) {
    const std::string_view file = takeString(rest);
    checkSize(file.size());
    job.images.push_back(
        blaming(text("image ", row), [&] { return decodeImage(file, settings_.maxImagePixels); }));
  }
  return job;
}

void ImageRunner::run(std::span<Job> jobs, Times& times) {
  std::vector<Image> images;
  for (const Job& job : jobs) images.insert(images.end(), job.images.begin(), job.images.end());
  times.computeStart = Times::now();
  const std::vector<Prediction> predictions = predictor_(images);
  times.computeEnd = Times::now();
  std::span rest = predictions;
  for (const Job& job : jobs) {
    try {
      reply(job, rest.first(job.rows));
    } catch (const std::exception& error) {
      job.request->fail(error);
    }
    rest = rest.subspan(job.rows);
  }
}

void ImageRunner::reply(const Job& job, std::span<const Prediction> predictions) const {
  std::string bytes;
  for (const Prediction& prediction : predictions) {
    const std::string json = toJson(prediction, job.request->id(), settings_.json);
    const auto length = static_cast<Length>(json.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(json);
  }
  copyBytes(bufferOver(bytes), job.request->addOutput(kPredictionOutput, DataType::Bytes,
                                                      job.inputs[0].shape, bytes.size(), {}));
}

}  // namespace saker::triton
