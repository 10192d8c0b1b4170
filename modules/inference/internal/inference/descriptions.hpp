// Plans and profiles as the plain data of the public API.
#pragma once

#include "runtime/context_impl.hpp"
#include "saker/diagnostics.hpp"

namespace saker {

PlanInfo describePlan(const Plan& plan, const Graph& graph);
std::vector<ProfileRow> describeProfile(const std::vector<StepTime>& times,
                                        const EngineImpl& engine);
// The CPU's are those of float32.
DeviceFacts factsOf(const EngineSetup& setup, Device device);

}  // namespace saker
