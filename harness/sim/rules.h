// Internal. What a simulated group makes of calls: pure functions that the hub applies.
#pragma once

#include <rankcheck/harness/model/observation.h>
#include <rankcheck/harness/sim/call.h>

namespace rankcheck::harness {

// Why sim cannot say what Gloo would do with this call; empty if it can.
std::string unmodelled(const Call& call);

// The error that Gloo raises for this call whatever the other ranks do; empty if there is none.
std::string refusal(const Call& call);

// Why two ranks' calls cannot be parts of one collective, or a send and its receive.
std::optional<Mismatch> mismatch(const Call& a, const Call& b);

// For one call from each member, in order: why they cannot meet,
std::optional<Mismatch> mismatch(const std::vector<Call>& calls);

// what each member gets, with its output buffers flattened and joined (undefined for nothing),
Arrays results(const std::vector<Call>& calls);

// and the sorts of this call whose real result only the backend can tell.
std::set<std::string> backend_decides(const std::vector<Call>& calls);

}  // namespace rankcheck::harness
