// Internal. What calls give once they have met.
#pragma once

#include <rankcheck/harness/sim/call.h>

#include <set>

namespace rankcheck::harness {

// `calls` has one from each member, in order; or a send and then its receive.

// The result for each: its output buffers flattened and joined. Those are its "bytes", or else they
// have been written to its slot, and it has their "length". A call that gets nothing has neither.
std::vector<Json> results_of(const std::vector<Call>& calls);

// The sorts of this call whose real result only the backend can tell.
std::set<std::string> backend_decides(const std::vector<Call>& calls);

}  // namespace rankcheck::harness
