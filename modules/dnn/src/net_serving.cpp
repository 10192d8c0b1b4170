// Net: shape ranges, the plan cache, the caller's stream and asynchronous forwards.
#include <opencv2/core.hpp>
#include <opencv2/core/detail/async_promise.hpp>

#include "dnn/access.hpp"
#include "mats.hpp"

namespace saker::dnn {
namespace {

using detail::Access;

// AsyncPromise copies its value, so float32 elements are shown to it where they lie.
void fulfil(cv::AsyncPromise& promise, const std::vector<Array>& outputs,
            const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
    promise.setValue(viewOrCopyAsMat(outputs.front()));
  } catch (...) {
    try {
      promise.setException(std::current_exception());
    } catch (const cv::Exception& unheard) {  // the caller has let go of the AsyncArray
      logDebug(unheard.what());
    }
  }
}

}  // namespace

void Net::setShapeRange(const std::vector<int64_t>& min, const std::vector<int64_t>& optimal,
                        const std::vector<int64_t>& max, const cv::String& name) {
  const Turns::Turn turn = Access::takeTurn(*this);
  Network& network = Access::networkOf(*this);
  const std::string& input = network.graph().inputs[network.inputIndex(name)].name;
  const ShapeRange range{min, optimal, max};
  checkShapeRange(network.graph(), input, range);
  NetSettings settings = network.settings();
  settings.options.shapeRanges[input] = range;
  network.configure(settings);
}

void Net::prepare(const std::vector<cv::String>& names) {
  const Turns::Turn turn = Access::takeTurn(*this);
  Network& network = Access::networkOf(*this);
  network.prepare(names.empty() ? network.declaredOutputs() : names);
  network.turns().notePrepared();
}

cv::AsyncArray Net::forwardAsync(const cv::String& outputName) {
  const Turns::Turn turn = Access::takeTurn(*this);
  Network& network = Access::networkOf(*this);
  auto promise = std::make_shared<cv::AsyncPromise>();
  cv::AsyncArray result = promise->getArrayResult();
  network.runAsync({network.orLastOutput(outputName)}, Device::Cpu,
                   [promise](const std::vector<Array>& outputs, const std::exception_ptr& error) {
                     fulfil(*promise, outputs, error);
                   });
  return result;
}

std::future<std::vector<Tensor>> Net::forwardAsync(const std::vector<cv::String>& names,
                                                   Device device) {
  const Turns::Turn turn = Access::takeTurn(*this);
  Network& network = Access::networkOf(*this);
  auto promise = std::make_shared<std::promise<std::vector<Tensor>>>();
  auto result = promise->get_future();
  network.runAsync(names.empty() ? network.declaredOutputs() : names, device,
                   [promise, gpu = network.settings().deviceIndex](
                       const std::vector<Array>& outputs, const std::exception_ptr& error) {
                     if (error) return promise->set_exception(error);
                     std::vector<Tensor> tensors;
                     tensors.reserve(outputs.size());
                     for (const Array& each : outputs) {
                       tensors.push_back(Access::makeTensor(each, gpu));
                     }
                     promise->set_value(std::move(tensors));
                   });
  return result;
}

}  // namespace saker::dnn
