// Internal. Pairs each rank's steps with those of the ranks that share its parameters.
//
// Steps are paired by how many collectives their group has made, so a rank that steps less often is
// never compared with another step than its own. What the ranks are left with at the end is paired
// in any case.
#pragma once

#include <rankcheck/properties/script/history.h>
#include <list>

namespace rankcheck::properties::script {

// One step of one set of parameters, with what each rank has said of it. It is told once all the
// set's members have, or when it is clear that some never will.
struct PairedStep {
  struct Part {
    ParameterSet set;
    Settled step;  // without its sets
  };

  std::string set;  // its key
  int64_t calls = 0;
  int64_t repeat = 0;  // how many steps were taken before it with no collective between
  std::map<int64_t, Part> ranks;

  const Part& first() const { return ranks.begin()->second; }
};

class StepPairs {
 public:
  explicit StepPairs(History& history);

 private:
  struct Latest {
    int64_t calls = -1;
    int64_t repeat = 0;
  };

  void hear(int rank, const Settled& step);
  void close(std::list<PairedStep>::iterator paired);

  History& history_;
  std::list<PairedStep> open_;
  std::map<std::pair<std::string, int64_t>, Latest> latest_;  // by key and rank
};

}  // namespace rankcheck::properties::script
