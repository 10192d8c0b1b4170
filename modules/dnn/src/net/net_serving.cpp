// Net: shape ranges, the plan cache, the caller's stream and asynchronous forwards.
#include <opencv2/core.hpp>
#include <opencv2/core/detail/async_promise.hpp>

#include "inference/mats.hpp"
#include "net/net_impl.hpp"

namespace saker::dnn {
namespace {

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
  const Turns::Turn turn = impl_->takeTurn();
  Impl& net = impl_->loaded();
  const std::string& input = net.graph().inputs[net.inputIndex(name)].name;
  checkShapeRange(net.graph(), input, {min, optimal, max});
  Options::ShapeRange& range = net.options.shapeRanges[input];
  if (range.min == min && range.optimal == optimal && range.max == max) return;
  range = {min, optimal, max};
  net.dropEngine();
}

void Net::prepare(const std::vector<cv::String>& names) {
  const Turns::Turn turn = impl_->takeTurn();
  Impl& net = impl_->loaded();
  net.context().impl().prepare(net.expectedKey(names.empty() ? net.model.outputNames : names));
  net.turns.notePrepared();
}

cv::AsyncArray Net::forwardAsync(const cv::String& outputName) {
  const Turns::Turn turn = impl_->takeTurn();
  Impl& net = impl_->loaded();
  auto promise = std::make_shared<cv::AsyncPromise>();
  cv::AsyncArray result = promise->getArrayResult();
  net.runAsync({net.orLastOutput(outputName)}, Device::Cpu,
               [promise](const std::vector<Array>& outputs, const std::exception_ptr& error) {
                 fulfil(*promise, outputs, error);
               });
  return result;
}

std::future<std::vector<Tensor>> Net::forwardAsync(const std::vector<cv::String>& names,
                                                   Device device) {
  const Turns::Turn turn = impl_->takeTurn();
  Impl& net = impl_->loaded();
  auto promise = std::make_shared<std::promise<std::vector<Tensor>>>();
  auto result = promise->get_future();
  net.runAsync(names.empty() ? net.model.outputNames : names, device,
               [promise, gpu = net.options.deviceIndex](const std::vector<Array>& outputs,
                                                        const std::exception_ptr& error) {
                 if (error) return promise->set_exception(error);
                 std::vector<Tensor> tensors;
                 tensors.reserve(outputs.size());
                 for (const Array& each : outputs) {
                   tensors.push_back(internal::Access::makeTensor(each, gpu));
                 }
                 promise->set_value(std::move(tensors));
               });
  return result;
}

}  // namespace saker::dnn
