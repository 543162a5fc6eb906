// Internal. How a search differs when its real ranks are a launcher's.
#pragma once

#include <rankcheck/harness/search/triage.h>

namespace rankcheck::harness {

inline bool is_launched(const Ranks& ranks) { return !ranks.launched().is_null(); }

// The most ranks in a case. Throws UsageError if the options ask for another world than the
// launcher's.
int64_t launched_world(const Ranks& ranks, const CheckOptions& options, bool replaying);

// While this lives, cases are made for all the launched ranks. Probes and shrunk cases are not held
// to that: they run on the first few. It does nothing without a launcher.
class AllRanks {
 public:
  explicit AllRanks(CaseRunner& runner);
  AllRanks(const AllRanks&) = delete;
  AllRanks& operator=(const AllRanks&) = delete;
  ~AllRanks();

 private:
  Json* pinned_ = nullptr;
};

// Gives a case that failed on the launched ranks to sim, where shrinking is quick and a hang has a
// cause. True if that found a certain fault; if not, the failure must be shrunk where it was seen.
bool explain_on_sim(CaseRunner& runner, Triage& triage, const CaseResult& failing, int64_t number);

}  // namespace rankcheck::harness
