// Internal. What a script's ranks tell of. The worker's observers send each under its name in
// events.cc, and always with all its fields.
#pragma once

#include <rankcheck/harness/model/watcher.h>
#include <rankcheck/properties/script/case.h>

namespace rankcheck::properties::script {

// A short number that stands for a tensor's bits, or a batch's. None if it has none to be read.
using Digest = std::optional<int64_t>;
using Digests = std::vector<Digest>;

struct GroupMade {};

struct ModelWrapped {
  Ints gpus;
  std::string where;
};

// A load has put tensors on another GPU than the rank's own.
struct StrayLoad {
  std::string where;
};

// Parameters that one group of ranks shares.
struct ParameterSet {
  // A sharded set has no parameters, but its ranks share a model.
  enum Sort { kDdp, kDtensor, kSharded, kOther } sort = kDdp;
  Ints members;
  int64_t model = 0;  // its number among those of the same members
  Names names;
  Digests values;

  // The rest is known only in a step.
  int64_t calls = 0;      // the collectives that the group has made
  Digests before;         // empty, but for a set's first step and in a traced run
  Digests gradients;      // empty, but in a traced run
  bool is_synced = true;  // false if DDP was not to reduce the gradients

  // The same on each of its ranks.
  std::string model_key() const;
};

struct Step {
  int64_t number = 0;  // from 1, over all of the rank's optimizers
  int64_t optimizer = 0;
  std::string where;
  std::string settings;
  Digest batch;  // of all that was fed to a model since the step before
  Ints gpus;
  std::vector<ParameterSet> sets;
};

// What the rank's DDP models hold when its script has returned.
struct ModelsAtEnd {
  std::vector<ParameterSet> sets;
};

// A pass over a DataLoader.
struct PassBegun {
  int64_t pass = 0;  // the rank's own number for it
  std::string where;
  std::optional<int64_t> size;    // of the data set
  std::optional<int64_t> length;  // in batches
  int64_t dataset = 0;            // the rank's own number for it
  bool shuffles = false;
  bool is_weighted = false;
  int64_t choices = 0;  // for the first sample
  std::optional<int64_t> epoch;
  Ints share;        // the rank and the world of a DistributedSampler; empty for any other
  std::string seed;  // that torch's own shuffles by; empty for any other
};

struct BatchFetched {
  int64_t pass = 0;
  Ints order;     // the indices that were drawn since the last; only a pass's first few are told
  Digest digest;  // only of its first batch
};

struct PassExhausted {
  int64_t pass = 0;
};

// The first forward since a batch was fetched, of those that learn or of those that do not.
struct Forward {
  bool learns = false;
};

struct FileUsed {
  Point point;
  // "./..." in the working folder, "$TMPDIR/..." there, and otherwise absolute.
  std::string path;
  std::string where;  // the user's own line; `point.line` may be a library's
  Digest found;       // what a look saw; none if the path was not there
  bool existed = false;
  bool failed = false;
  double time = 0;
  int64_t calls = 0;  // that the rank had made
};

struct FileLocked {
  std::string path;
  double time = 0;
};

struct StoreUsed {
  bool wrote = false;
  double time = 0;
};

// A rank's last event, however its script has ended, unless the process has died.
struct Ended {
  bool has_called = false;  // a collective
  bool is_alone = false;    // it was to start the other ranks, and has not
  bool looked_for_gpu = false;
  bool compiled = false;
  bool used_wrong_gpu = false;
};

// These two come from the harness, and are no one rank's.
struct CallsMet {
  std::vector<harness::Watcher::Party> parties;
};
struct RunEnded {};

}  // namespace rankcheck::properties::script
