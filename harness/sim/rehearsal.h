// Internal. Plays a run on Gloo through again by NCCL's rules, call by call as it goes, to warn of
// what NCCL would refuse or hang on. It needs the order of each rank's calls and waits, and no
// data.
#pragma once

#include <rankcheck/harness/sim/matcher.h>

namespace rankcheck::harness {

class Rehearsal {
 public:
  // What it finds goes into `cautions`, which must outlive it.
  Rehearsal(size_t world, Cautions& cautions);

  void post(const Call& call);
  void advance();
  // Once all the run's calls have met.
  void conclude();

 private:
  void give_up(const std::string& rule, const std::string& story);

  Cautions& cautions_;
  std::optional<Matcher> matcher_;  // none once NCCL would have got no further
  size_t most_open_;
  bool differs_ = false;  // from the run itself
};

}  // namespace rankcheck::harness
