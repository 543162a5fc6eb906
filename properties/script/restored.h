// Internal. What a restart has got back, on one rank, of the state that was saved.
#pragma once

#include <rankcheck/properties/script/rounds.h>

namespace rankcheck::properties::script {

// The round up to `last` whose weights are nearest to those that the restart begins with. It is 0
// only for those that training began with, and none if they are like no round's.
std::optional<int64_t> round_of_weights(const std::vector<const Round*>& unbroken,
                                        const Round& first, const Saves& saves, int64_t last);

struct Restored {
  std::vector<Lapse> lapses;
  bool has_optimizer = false;  // which had a state to be lost
};

// On another number of ranks, `is_comparable` says which tensors are still the same ones.
Restored restored_in(const Sequel& sequel,
                     const std::function<bool(const std::string& weight)>& is_comparable);

// For a round in which both have had the same gradient.
std::optional<Lapse> lapse_in_update(const Sequel& sequel, int64_t round);

}  // namespace rankcheck::properties::script
