// Internal. Holds a restart, on all its ranks, to the training that went on.
#pragma once

#include <rankcheck/properties/script/rounds.h>

namespace rankcheck::properties::script {

struct Continuity {
  enum Course {
    kResumes,
    kHasNoStep,  // left to take
    kIsNew,      // a training from the saved weights
    kIsAfresh,   // it has taken nothing from any save
    kIsUnseen,
  } course = kIsUnseen;
  int64_t from = 0;  // the round
  // The most harmful first, without those that the contract declares.
  std::vector<Lapse> lapses;
  bool differs_by_chance = false;
  bool has_unseen_data = false;
  // The first round whose update is the script's own, and differs from the one that was due.
  std::optional<int64_t> doubtful_update;

  bool has_failure() const { return std::ranges::any_of(lapses, &Lapse::is_failure); }
  // Joins it with a like one of another rank.
  void add(Lapse lapse, int64_t rank, const ScriptTerms& terms);
};

// The restart had the files as they stood in round `last` of `unbroken`. Rates that differ between
// any two runs, as those that follow a clock do, are not `repeatable`.
Continuity continuity_of(const harness::Run& restart, const Timeline& unbroken, int64_t last,
                         bool has_repeatable_rates);

// "ranks 1 and 2", or "every rank".
std::string ranks_in_words(const Ints& ranks, int64_t world);

// The rate, and how far the weights are from the saved ones, in both runs.
Json curves_of(const Sequel& sequel, int64_t rank);

}  // namespace rankcheck::properties::script
