// A Net to and from an engine file.
#include "engine_files.hpp"

#include "compile/int8.hpp"
#include "dnn/access.hpp"
#include "engine_file/engine_file.hpp"
#include "import/files.hpp"

namespace saker::dnn {

using detail::Access;

Net netFromEngineBytes(std::string_view bytes) {
  EngineFile file = decodeEngineFile(bytes);
  Net net = Access::makeNet(std::move(file.graph), file.precision);
  Network& network = Access::networkOf(net);
  NetSettings settings = network.settings();
  settings.options.shapeRanges = std::move(file.shapeRanges);
  settings.options.int8 = std::move(file.int8);
  network.configure(settings);
  network.tuning().read(file.tuning);
  return net;
}

Net netFromEngineFile(const std::string& path) {
  const FilesRead read;
  Net net = withContext([&] { return text("'", path, "'"); },
                        [&] { return netFromEngineBytes(readFile(path)); });
  Access::filesOf(net) = {.files = read.files(), .isEngineFile = true};
  return net;
}

void Net::save(const cv::String& path) {
  const detail::ModelFiles& source = Access::filesOf(*this);
  if (!source.isEngineFile) source.files.refuseAsOutput(path);
  Network& network = Access::networkOf(*this);
  const CompileOptions& options = network.settings().options;
  checkInt8Scales(network.graph(), options);
  const EngineFile file{.graph = network.graph(),
                        .precision = options.precision,
                        .tuning = network.tuning().bytes(),
                        .shapeRanges = options.shapeRanges,
                        .int8 = options.int8};
  withContext([&] { return text("cannot write '", path, "'"); },
              [&] { writeEngineFile(path, file); });
}

}  // namespace saker::dnn
