// Internal. The record of a run that a restart is held to, and of that restart.
#pragma once

#include <rankcheck/properties/script/checkpoints.h>

#include <deque>

namespace rankcheck::properties::script {

// The backward passes that lead to one step, taken or skipped, and the state that they start from.
struct Round : RoundBegun {
  std::vector<RoundFed> passes;
  std::vector<RoundUpdate> updates;

  // Of all groups of all its optimizers. Empty if its step was skipped, or is the script's own.
  std::vector<double> rates() const;
};

// Only a run with the intervention `record` has any. Such a run has a limit on its steps.
struct Rounds {
  std::vector<std::deque<Round>> ranks;

  explicit Rounds(History& history);
};

// A training from its first round, through any restarts. It refers to their histories.
struct Timeline {
  std::vector<std::vector<const Round*>> ranks;
  Saves saves;
  int64_t rounds = 0;
  bool is_whole = false;  // it has run to its end
  int64_t restarts = 0;

  static Timeline of(const harness::Run& run);
  // As it goes on in a restart from that round.
  Timeline then(int64_t round, const harness::Run& restart) const;
};

// A restart on one rank, beside the training that went on.
struct Sequel {
  const std::vector<const Round*>& unbroken;
  const std::vector<const Round*>& resumed;
  int64_t from;

  // The number of rounds that both have.
  int64_t overlap() const { return std::min(std::ssize(resumed), std::ssize(unbroken) - from); }
  const Round& due(int64_t round) const { return *unbroken.at(from + round); }
  const Round& got(int64_t round) const { return *resumed.at(round); }
};

// One way in which a restart is not the run that went on.
struct Lapse {
  // The most harmful first.
  enum Sort { kBreakdown, kPlace, kWeights, kOptimizer, kSchedule, kData, kScale, kAverage } sort;
  bool is_failure;
  std::string words;  // a clause
  std::string detail;
  std::string advice;
  Ints ranks;
};

// As the contract's `resets` has it; empty for a sort that cannot be meant.
std::string name_as_reset(Lapse::Sort sort);

}  // namespace rankcheck::properties::script
