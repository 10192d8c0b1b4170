// Calibration: INT8 scales from sample inputs. It runs on the CPU.
#pragma once

#include <iterator>
#include <utility>

#include "saker/calibration.hpp"
#include "saker/dnn/net.hpp"

namespace saker::dnn {

using saker::CalibrationMethod;
using saker::CalibrationOptions;
using saker::CalibrationReport;
using saker::CalibrationStage;
using saker::LayerError;

/// Appends the next sample's blobs, one for each input in declared order; false if there is none.
/// Their sizes must be the declared ones or within Net::setShapeRange, apart from the batch size.
using SampleCallback = std::function<bool(std::vector<cv::Mat>& blobs)>;

/// Gives the network its scales and turns INT8 on; Net::save keeps both. Each sample is asked for
/// once, and memory does not grow with their number. If it throws, the network is unchanged.
SAKER_API CalibrationReport calibrate(Net& net, const SampleCallback& next,
                                      const CalibrationOptions& options = {});

/// The same from a range of samples, each a cv::Mat or a std::vector<cv::Mat>.
template <class Range, class = decltype(std::begin(std::declval<Range&>()))>
CalibrationReport calibrate(Net& net, Range&& samples, const CalibrationOptions& options = {}) {
  auto position = std::begin(samples);
  bool started = false;
  const SampleCallback next = [&](std::vector<cv::Mat>& blobs) {
    if (std::exchange(started, true)) ++position;
    if (position == std::end(samples)) return false;
    blobs = {*position};
    return true;
  };
  return calibrate(net, next, options);
}

}  // namespace saker::dnn
