// Internal. How many rows each rank has, as two fields of a space: how they are spread, and the
// most on a rank.
#pragma once

#include <rankcheck/harness/model/space.h>

namespace rankcheck::properties {

// An empty rank counts as odder than uneven rows, so that a fault that needs only those is not
// shown with one.
enum class Spread { kEqual, kUneven, kSomeEmpty, kAllEmpty };

harness::ContractKey rows_key();
harness::Field spread_field(const harness::Scope& scope);

Spread spread_of(const harness::Ints& rows);
void set_spread(harness::Ints& rows, Spread spread, harness::Draw& draw);
// Keeps the spread, as far as that can be.
void set_most_rows(harness::Ints& rows, int64_t most, harness::Draw& draw);

// With fewer rows on one rank or on all, or with the ranks in order.
std::vector<harness::Ints> simpler_rows(const harness::Ints& rows);

// Rows that --fix gives for each rank decide the world, unless that is pinned too.
void pin_world_by_rows(harness::Scope& scope);

}  // namespace rankcheck::properties
