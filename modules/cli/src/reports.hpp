// What the commands print: text for people, JSON for programs.
#pragma once

#include "measure.hpp"

namespace saker::cli {

std::string listOutputs(const Model& model);

std::string toText(const Benchmark& benchmark);
std::string toText(const CalibrationReport& report, Precision precision);
std::string toText(const PlanInfo& plan);
std::string toText(const Profile& profile);

std::string toJson(const Benchmark& benchmark);
std::string toJson(const PlanInfo& plan);
std::string toJson(const Profile& profile);
// In Chrome's trace event format.
std::string toTrace(const Profile& profile);

}  // namespace saker::cli
