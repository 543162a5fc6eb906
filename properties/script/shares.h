// Internal. Which batches and which samples each rank has trained on.
#pragma once

#include <rankcheck/properties/script/passes.h>
#include <rankcheck/properties/script/replicas.h>

namespace rankcheck::properties::script {

class Shares {
 public:
  explicit Shares(History& history);

  // What two ranks have had in the steps that they took together.
  struct Batches {
    bool differ = false;
    bool vary = false;                    // from step to step
    std::map<std::string, Digest> first;  // by model, since each may have a constant of its own
  };

  // One of the first passes over a training loader; or the first batches' rows.
  struct Epoch {
    std::string where;                       // of its loader
    int64_t steps = 0;                       // that had been taken by its end
    std::map<int64_t, Ints> samples;         // by rank
    std::map<int64_t, TrainingPass> passes;  // the same, without their orders
  };

  // A loader's epochs come first, since they have a line to tell of.
  struct Key {
    bool is_of_rows = false;
    std::string site;
    int64_t number = 0;

    auto operator<=>(const Key&) const = default;
  };

  std::map<RankPair, Batches> batches;
  std::map<Key, Epoch> epochs;
  std::string loader;  // the line of the first that trained

 private:
  void compare(int rank, const PairedStep& paired);
  void add_pass(int rank, const TrainingPass& pass);
  void add_rows(int rank, const Rows& rows);

  const History& history_;
  std::set<int> repeating_;  // the ranks that are past their first epoch
};

}  // namespace rankcheck::properties::script
