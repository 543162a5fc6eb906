// Internal. What a run has saved and when, and what a restart has read of that.
#pragma once

#include <rankcheck/properties/script/history.h>

namespace rankcheck::properties::script {

struct Save {
  std::string where;
  bool is_sure = false;
  std::set<std::string> samples;
};

// What a restart needs in order to know a save when it reads one.
struct Saves {
  std::map<int64_t, Save> by_round;
  int64_t since = INT64_MAX;       // when training began, as files have their time
  int64_t least_size = INT64_MAX;  // of a file
};

// Of a command with several stages, only the first that trains is followed.
class Checkpoints {
 public:
  explicit Checkpoints(History& history);

  bool has_read_save() const;
  // A restart that breaks down over any file of the training has at least tried to resume.
  bool has_read_any() const;
  // Whether this restart has looked for a file that `earlier` had removed after its last step.
  bool misses_what_was_removed(const Checkpoints& earlier) const;

  Saves saves;
  int64_t rounds = 0;
  std::optional<int64_t> first_update;     // the round; a loss scaler may skip many before
  std::set<int64_t> epoch_ends;            // the rounds that come first in a pass over a loader
  Names settings;                          // of rank 0's optimizers, in its first steps
  std::vector<std::vector<Resumed>> read;  // by rank
  std::set<std::string> moved_from_tmp;    // by a rename, which here is always atomic
  // Those that took no key, and were not followed by one that did. By rank and model.
  std::map<std::pair<int, int64_t>, StateLoaded> empty_loads;

 private:
  struct Rank {
    int64_t trainings = 0;
    std::optional<int64_t> pass;
    std::optional<int64_t> trained_pass;
    std::string replaced;           // by its last use of a file
    std::set<std::string> removed;  // since its last step
  };

  void note_save(int rank, const Saved& saved);
  void note_step(int rank, const Settled& step);
  void note_file(int rank, const FileUsed& used);

  std::vector<Rank> ranks_;
  std::set<std::string> sought_;  // before training
};

}  // namespace rankcheck::properties::script
