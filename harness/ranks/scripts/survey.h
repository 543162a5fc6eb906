// Internal. Finds out how many ranks a command starts, by running it until they ask to meet.
#pragma once

#include <rankcheck/harness/ranks/scripts/site.h>

namespace rankcheck::harness {

// Sets the site's layout. Throws UsageError if the command fails before that or asks for more than
// fits, and HarnessError if it makes no group. `timeout` is how long it may be idle.
void survey(Site& site, const Names& arguments, double timeout);

// Throws UsageError unless a group of this size fits.
void require_room_for(const Site& site, int64_t world, const Layout& layout);

// How the user gets a command down to `most` ranks, as a sentence.
std::string advice_to_shrink(const std::string& flag, int64_t nodes, int64_t most);

}  // namespace rankcheck::harness
