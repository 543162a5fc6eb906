// Internal. Compares each two ranks' weights after every step, and learns which are replicas.
//
// DDP and a DTensor say which theirs are. Any other weight is one once two ranks have kept it equal
// through a step in which they did different work, since only communication does that.
#pragma once

#include <rankcheck/properties/script/course.h>
#include <rankcheck/properties/script/steps.h>

namespace rankcheck::properties::script {

using RankPair = std::array<int64_t, 2>;

struct Drift {
  // What differed first.
  enum Cause { kUnknown, kWeights, kUnreduced, kGradients, kSettings, kState, kUnstepped } cause;
  std::string parameter;
  RankPair ranks;
  std::array<int64_t, 2> steps;
  std::string where;
  std::array<std::string, 2> settings;
  int64_t kept = 0;  // for how many steps, if only that made it a replica
};

class Replicas {
 public:
  explicit Replicas(History& history);

  // One weight on two ranks.
  struct Twins {
    bool started_equal = false;
    bool has_changed = false;
    bool has_differed = false;
    bool has_met = false;  // it has become equal again, as under local SGD
    bool is_bound = false;
    bool is_late = false;  // it is gathered only for the next forward
    int64_t kept = 0;      // steps of different work after which it was still equal

    bool is_together() const { return is_bound || has_met; }
  };

  struct Pair {
    bool has_promised = false;  // weights of DDP's, or of a DTensor's
    bool differs_in_data = false;
    bool has_inputs = false;
    std::map<std::string, Twins> others;  // by name
  };

  std::map<RankPair, Pair> pairs;
  std::optional<Drift> drift;
  std::set<std::string> replicated;  // the weights that have been compared as replicas
  int64_t first_together = 0;        // the step after which one was first seen to be
  bool parts_on_purpose = false;
  bool has_lost_steps = false;   // since they were not finite
  bool is_end_in_doubt = false;  // on real ranks, where we cannot tell a late gather

 private:
  // Replicas may part for a while on purpose, as under local SGD. They then skip the collectives
  // that had kept them equal, and come together again while they still train.
  struct Parting {
    std::optional<Drift> drift;
    bool may_be_meant = false;
    bool has_healed = false;
    std::optional<int64_t> least_reductions;  // of a step that left them equal
  };
  using Part = PairedStep::Part;

  void compare(int rank, const PairedStep& paired);
  std::optional<Drift> compare_promised(const Part& a, const Part& b, RankPair ranks);
  std::optional<Drift> compare_others(const Part& a, const Part& b, RankPair ranks);
  bool differ_in_work(const std::string& name, RankPair ranks) const;
  void follow(Parting& parting, std::optional<Drift> found, const Settled& step);
  void end(int rank, const RunEnded& event);

  const History& history_;
  std::map<std::pair<std::string, RankPair>, Parting> partings_;  // by set
};

}  // namespace rankcheck::properties::script
