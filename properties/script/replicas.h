// Internal. Compares what the replicas hold after each optimizer step, and what they trained on.
//
// A rank tells of a step in sets: parameters that the same group of ranks shares. Steps are paired
// by how many collectives that group has made, so a rank that steps less often is never compared
// with another step than its own.
#pragma once

#include <rankcheck/properties/script/case.h>

#include <list>
#include <map>
#include <set>

namespace rankcheck::properties {

struct Drift {
  // What differed first.
  enum Cause { kUnknown, kWeights, kUnreduced, kGradients, kSettings, kState, kUnstepped } cause;
  std::string parameter;
  std::array<int64_t, 2> ranks;
  std::array<int64_t, 2> steps;
  std::string where;
  std::array<std::string, 2> settings;
};

// Replicas that have had the same batch at every step so far have the same class.
struct Batches {
  harness::Ints members;
  harness::Ints classes;
  int64_t steps = 0;
  harness::Json first;
  bool varies = false;  // from step to step
  std::string where;
};

class Replicas {
 public:
  explicit Replicas(const ScriptTerms& terms) : terms_(terms) {}

  void saw_step(int rank, const harness::Json& event);
  // What a rank's DDP models hold when its script ends.
  void saw_end(int rank, const harness::Json& event);
  void end();

  int64_t compared = 0;
  std::optional<Drift> drift;
  std::optional<Drift> unwrapped_drift;  // of parameters that only started equal
  std::string unstepped_difference;      // a parameter of a model that no optimizer has stepped
  std::map<std::string, Batches> batches;

 private:
  // One step of one set, with what each rank has said of it.
  struct Paired {
    std::string set;
    int64_t calls;
    int64_t repeat;
    std::map<int64_t, harness::Json> ranks;
  };
  struct Latest {
    int64_t calls = -1;
    int64_t repeat = 0;
    int64_t step = 0;
    std::string where;
  };

  void compare(const Paired& paired);
  void compare_batches(const Paired& paired);

  ScriptTerms terms_;
  std::list<Paired> open_;
  std::map<std::pair<std::string, int64_t>, Latest> latest_;    // by set and rank
  std::map<std::pair<std::string, int64_t>, Latest> of_model_;  // by DDP model and rank
  std::map<std::string, std::set<std::string>> started_equal_;  // by set
  std::map<std::string, std::map<int64_t, harness::Json>> at_end_;
};

}  // namespace rankcheck::properties
