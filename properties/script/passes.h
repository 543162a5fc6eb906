// Internal. Follows each rank's passes over its DataLoaders: which of them train, and how many
// batches they give.
#pragma once

#include <rankcheck/properties/script/history.h>

namespace rankcheck::properties::script {

// It is told of when it is over, if one of its batches has led to a step.
struct TrainingPass {
  std::string loader;  // its key, which is the same on all ranks
  int64_t number = 0;  // among that loader's training passes, from 1
  PassBegun start;
  Ints order;
  Digest first_batch;
  int64_t optimizer = 0;
  int64_t steps = 0;  // that the rank had taken by then
};

class Passes {
 public:
  explicit Passes(History& history);

  // How the ranks' latest numbers of batches differ, in words; empty if they don't.
  std::string uneven() const;

 private:
  struct Pass {
    PassBegun start;
    int64_t number = 0;  // among its loader's
    Ints order;
    Digest first_batch;
    int64_t batches = 0;
    bool is_exhausted = false;
    // Its latest batch has been fetched, has been through a model, or through one that learns.
    enum { kIdle, kFetched, kUsed, kFed } state = kIdle;
    std::optional<int64_t> optimizer;  // that stepped on one of its batches
  };
  struct Loader {
    Pass now;
    Pass before;
    int64_t training_passes = 0;
  };

  void begin(int rank, const PassBegun& start);
  void close(int rank, const std::string& key, Loader& loader);
  void close_all(int rank);
  template <typename Event>
  void for_open_passes(void (*change)(Pass&, const Event&));

  History& history_;
  std::vector<std::map<std::string, Loader>> ranks_;  // by key
  std::set<int> joined_;
};

}  // namespace rankcheck::properties::script
