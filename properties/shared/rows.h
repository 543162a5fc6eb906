// Internal. How many rows each rank has, as three fields of a space: how they are spread, the most
// on a rank, and what they happen to have in common.
#pragma once

#include <rankcheck/harness/model/space.h>

namespace rankcheck::properties {

// An empty rank counts as odder than uneven rows, so that a fault that needs only those is not
// shown with one.
enum class Spread { kEqual, kUneven, kSomeEmpty, kAllEmpty };

// What makes unequal rows pass a cheap test for equal ones, such as `total == rows * world`. Rows
// that are drawn one by one seldom have it, and two ranks never do.
enum class Coincidence { kNone, kFirstIsMean, kOtherIsMean, kEndsAlike };

harness::ContractKey rows_key();
harness::Field spread_field(const harness::Scope& scope);
harness::Field coincidence_field(const harness::Scope& scope);

Spread spread_of(const harness::Ints& rows);
void set_spread(harness::Ints& rows, Spread spread, harness::Draw& draw);
// Keeps the spread, as far as that can be.
void set_most_rows(harness::Ints& rows, int64_t most, harness::Draw& draw);

Coincidence coincidence_of(const harness::Ints& rows);
// Keeps the spread, and moves the most on a rank by no more than it must.
void set_coincidence(harness::Ints& rows, Coincidence coincidence, harness::Draw& draw);

// With fewer rows on one rank or on all, or with the ranks in order.
std::vector<harness::Ints> simpler_rows(const harness::Ints& rows);

// Rows that --fix gives for each rank decide the world, unless that is pinned too.
void pin_world_by_rows(harness::Scope& scope);

}  // namespace rankcheck::properties
