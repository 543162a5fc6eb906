// Internal. Whether a restart goes on with the learning rates that were due.
#pragma once

#include <rankcheck/properties/script/rounds.h>

namespace rankcheck::properties::script {

struct Schedule {
  std::optional<Lapse> lapse;
  bool goes_on = false;  // from somewhere else than the start of the training
};

// `behind` is by how many rounds the whole restart is, if it repeats or skips an epoch.
Schedule schedule_in(const Sequel& sequel, int64_t behind);

// On another number of ranks, the rates may rightly be others.
std::optional<Lapse> schedule_from_start(const Sequel& sequel);

}  // namespace rankcheck::properties::script
