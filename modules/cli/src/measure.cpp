// The figures of `bench` and `profile`.
#include "measure.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace saker::cli {
namespace {

constexpr double kWarmUpShare = 0.2;  // of the time measured
constexpr size_t kMinWarmUps = 2;
constexpr size_t kMinForwards = 5;

double timeForward(Model& model) {
  const auto start = std::chrono::steady_clock::now();
  model.forward();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

std::vector<double> timeForwards(Model& model, size_t atLeast, double seconds) {
  std::vector<double> times;
  for (double spent = 0; times.size() < atLeast || spent < seconds * 1000; spent += times.back()) {
    times.push_back(timeForward(model));
  }
  return times;
}

double percentile(const std::vector<double>& sorted, double share) {
  return sorted[static_cast<size_t>(std::ceil(share * static_cast<double>(sorted.size()))) - 1];
}

Conditions conditionsOf(const Model& model) {
  const Engine& engine = model.engine();
  return {engine.device(), engine.precision(), engine.deviceInfo().name};
}

}  // namespace

Benchmark benchmark(Model& model, const Arguments& arguments) {
  Benchmark result{.conditions = conditionsOf(model),
                   .io = model.keepsIoOnGpu() ? "device" : "host"};
  // FP16 settles its plan on the first frame.
  model.setInputs(Model::Values::Given);
  result.firstForwardMs = timeForward(model);
  model.setInputs(Model::Values::WarmUp);
  timeForwards(model, kMinWarmUps, kWarmUpShare * arguments.seconds);

  model.setInputs(Model::Values::Given);
  std::vector<double> times = timeForwards(model, kMinForwards, arguments.seconds);
  std::ranges::sort(times);
  result.forwards = times.size();
  result.medianMs = percentile(times, 0.5);
  result.p99Ms = percentile(times, 0.99);
  result.minMs = times.front();
  result.deviceBytes = model.engine().deviceInfo().gpuBytesInUse;
  return result;
}

Profile profile(Model& model) {
  model.setInputs(Model::Values::Given);
  model.forward();
  timeForwards(model, kMinWarmUps, kWarmUpShare);

  Profile result{conditionsOf(model), model.context().profile()};
  for (const ProfileRow& row : result.rows) {
    if (!row.overlapped) result.totalMs += row.milliseconds;
    result.floorMs += row.floorMs;
  }
  return result;
}

}  // namespace saker::cli
