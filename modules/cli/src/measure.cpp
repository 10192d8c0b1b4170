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

Conditions conditionsOf(Model& model) {
  // Not the precision that was asked for: an engine file may name one that the CPU lacks.
  const Precision used = model.network().engine().setup().options.precision;
  return {model.device(), used, model.facts(model.device()).name};
}

double floorMs(const StepCost& cost, const DeviceFacts& device) {
  const auto timeFor = [](double amount, double rate) { return rate > 0 ? amount / rate : 0; };
  return 1000 * std::max(timeFor(cost.operations, device.operationsPerSecond),
                         timeFor(cost.bytes, device.bytesPerSecond));
}

}  // namespace

Benchmark benchmark(Model& model, const Arguments& arguments) {
  Benchmark result{.conditions = conditionsOf(model),
                   .io = model.keepsIoOnGpu() ? "device" : "host"};
  model.setInputs(Model::Values::WarmUp);
  result.firstForwardMs = timeForward(model);
  timeForwards(model, kMinWarmUps, kWarmUpShare * arguments.seconds);

  model.setInputs(Model::Values::Given);
  std::vector<double> times = timeForwards(model, kMinForwards, arguments.seconds);
  std::ranges::sort(times);
  result.forwards = times.size();
  result.medianMs = percentile(times, 0.5);
  result.p99Ms = percentile(times, 0.99);
  result.minMs = times.front();
  if (const auto& gpu = model.network().engine().setup().gpu)
    result.deviceBytes = gpu->bytesInUse();
  return result;
}

Profile profile(Model& model) {
  model.setInputs(Model::Values::Given);
  model.forward();
  timeForwards(model, kMinWarmUps, kWarmUpShare);

  Profile result{.conditions = conditionsOf(model)};
  const DeviceFacts cpu = model.facts(Device::Cpu);
  const DeviceFacts chosen = model.facts(model.device());
  for (const StepTime& time : model.network().profile()) {
    ProfileRow row{time, namesOf(time.layers, model.network().graph().layers)};
    if (!time.isTransfer)
      row.floorMs = floorMs(time.cost, time.device == Device::Cpu ? cpu : chosen);
    if (!time.overlapped) result.totalMs += time.milliseconds;
    result.floorMs += row.floorMs;
    result.rows.push_back(std::move(row));
  }
  return result;
}

Names namesOf(const std::vector<LayerId>& ids, const std::vector<SourceLayer>& layers) {
  Names names;
  for (const LayerId id : ids) names.push_back(layers.at(id).name);
  return names;
}

}  // namespace saker::cli
