// What the commands print for programs. Only this file includes the JSON library.
#include <nlohmann/json.hpp>

#include "reports.hpp"

namespace saker::cli {
namespace {

using Json = nlohmann::ordered_json;

// Names come from the model's file, and need not be UTF-8.
std::string dump(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json jsonOf(const Conditions& conditions) {
  Json json;
  json["backend"] = toString(conditions.device);
  json["precision"] = toString(conditions.precision);
  json["gpu"] = conditions.device == Device::Cuda ? Json(conditions.deviceName) : Json();
  return json;
}

Json jsonOf(const PlanStep& step) {
  Json json;
  json["op"] = step.op;
  json["device"] = toString(step.device);
  json["precision"] = toString(step.precision);
  json["layers"] = step.layers;
  if (!step.fallbackReason.empty()) json["reason"] = step.fallbackReason;
  if (!step.wideReason.empty()) json["widened"] = step.wideReason;
  json["outputs"] = Json::array();
  for (const TensorLayout& output : step.outputs) {
    Json& entry = json["outputs"].emplace_back();
    entry["type"] = toString(output.type);
    entry["shape"] = output.shape;
    entry["strides"] = output.strides;
  }
  return json;
}

Json jsonOf(const ProfileRow& row) {
  Json json;
  json["op"] = row.op;
  json["device"] = toString(row.device);
  json["layers"] = row.layers;
  json["kernel"] = row.kernel;
  if (!row.wideReason.empty()) json["widened"] = row.wideReason;
  json["transfer"] = row.isTransfer;
  json["overlapped"] = row.overlapped;
  json["start_ms"] = row.startMs;
  json["ms"] = row.milliseconds;
  json["floor_ms"] = row.floorMs > 0 ? Json(row.floorMs) : Json();
  json["operations"] = row.operations;
  json["bytes"] = row.bytes;
  return json;
}

enum class Track { Cpu = 1, Gpu, SideCopies };

Track trackOf(const ProfileRow& row) {
  if (row.overlapped) return Track::SideCopies;
  return row.isTransfer || row.device == Device::Cuda ? Track::Gpu : Track::Cpu;
}

Json traceEvent(const char* phase, Track track, const std::string& name) {
  Json event;
  event["ph"] = phase;
  event["pid"] = 1;
  event["tid"] = static_cast<int>(track);
  event["name"] = name;
  return event;
}

Json trackName(Track track, const char* name) {
  Json event = traceEvent("M", track, "thread_name");
  event["args"]["name"] = name;
  return event;
}

}  // namespace

std::string toJson(const Benchmark& benchmark) {
  Json json = jsonOf(benchmark.conditions);
  json["io"] = benchmark.io;
  json["forwards"] = benchmark.forwards;
  json["median_ms"] = benchmark.medianMs;
  json["p99_ms"] = benchmark.p99Ms;
  json["min_ms"] = benchmark.minMs;
  json["first_forward_ms"] = benchmark.firstForwardMs;
  json["device_bytes"] = benchmark.deviceBytes;
  return dump(json);
}

std::string toJson(const PlanInfo& plan) {
  Json json;
  json["backend"] = toString(plan.device);
  json["precision"] = toString(plan.precision);
  json["arena_bytes"] = plan.hostArenaBytes + plan.gpuArenaBytes;
  json["gpu_arena_bytes"] = plan.gpuArenaBytes;
  json["steps"] = Json::array();
  for (const PlanStep& step : plan.steps) json["steps"].push_back(jsonOf(step));
  return dump(json);
}

std::string toJson(const Profile& profile) {
  Json json = jsonOf(profile.conditions);
  json["total_ms"] = profile.totalMs;
  json["steps"] = Json::array();
  for (const ProfileRow& row : profile.rows) json["steps"].push_back(jsonOf(row));
  return dump(json);
}

std::string toTrace(const Profile& profile) {
  Json json;
  Json& events = json["traceEvents"];
  events.push_back(trackName(Track::Cpu, "CPU"));
  events.push_back(trackName(Track::Gpu, "GPU"));
  events.push_back(trackName(Track::SideCopies, "Copies beside the GPU's work"));
  for (const ProfileRow& row : profile.rows) {
    const std::string name = row.layers.empty() ? row.op : text(row.op, " ", row.layers[0]);
    Json event = traceEvent("X", trackOf(row), name);
    event["ts"] = 1000 * row.startMs;
    event["dur"] = 1000 * row.milliseconds;
    event["args"] = jsonOf(row);
    events.push_back(std::move(event));
  }
  return dump(json);
}

}  // namespace saker::cli
