// Internal. Follows each rank's passes over its DataLoaders: which of them train, whether their
// order changes, whether their shares overlap, and how many batches they give.
#pragma once

#include <rankcheck/properties/script/case.h>

#include <map>

namespace rankcheck::properties {

// Two passes over a training loader, one after the other, that had the same order.
struct Repeat {
  std::string where;
  int64_t rank;
  int64_t pass;  // the first of the two, from 1
  harness::Json order;
  harness::Json epoch;  // the sampler's, if it had the same in both
};

// Two ranks' DistributedSamplers do not cut up the same order.
struct Overlap {
  std::string words;
  bool is_certain;  // A subclass with an order of its own may mean to overlap.
};

class Loaders {
 public:
  explicit Loaders(int64_t world) : ranks_(world) {}

  void saw(int rank, const harness::Json& event);
  void end();

  // How the ranks' latest numbers of batches differ, in words; empty if they don't.
  std::string uneven() const;

  int64_t compared = 0;
  std::optional<Repeat> repeat;
  std::optional<Overlap> overlap;
  std::string training_line;  // of the first loader that trained, if any did

 private:
  struct Pass {
    harness::Json start;  // the event
    int64_t number = 0;   // among this loader's
    harness::Json order = harness::Json::array();
    harness::Json first_batch;
    int64_t batches = 0;
    bool is_exhausted = false;
    // Its latest batch has been fetched, has been through a model, or through one that learns.
    enum { kIdle, kFetched, kUsed, kFed } state = kIdle;
    std::optional<int64_t> optimizer;  // that stepped on one of its batches
  };
  struct Loader {
    Pass now;
    Pass before;
    Pass last_training;
    int64_t training_passes = 0;
    std::vector<Pass> first_training;  // a few
  };
  struct Doubt {
    std::optional<Repeat> repeat;
    bool has_changed = false;
  };

  void close(int rank, const std::string& name, Loader& loader);
  void find_overlap();

  std::vector<std::map<std::string, Loader>> ranks_;  // by line and size
  std::map<std::string, Doubt> doubts_;
};

}  // namespace rankcheck::properties
