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

// It is told as soon as it is known: for a script's own update, at the next backward pass.
struct Step {
  int64_t number = 0;     // of the steps that the rank has taken, with this one
  int64_t optimizer = 0;  // or else a number for the model
  std::string where;
  Ints gpus;
  bool is_skipped = false;  // since its gradients had overflown
};

// Weights that one group of ranks shares. The "other" set has all ranks, and the weights that
// neither DDP nor a DTensor says anything of.
struct ParameterSet {
  enum Sort { kDdp, kDtensor, kOther } sort = kDdp;
  Ints members;
  int64_t model = 0;      // its number among those of the same members
  int64_t calls = 0;      // the collectives that the group has made
  bool is_synced = true;  // false if DDP was not to reduce the gradients
  Names names;
  Digests values;     // as the next forward has used them
  Digests before;     // the step
  Digests stepped;    // just after their optimizer's step
  Digests midway;     // at the first collective after any had changed; only in the first steps
  Digests gradients;  // that their optimizer got; only in a traced run

  // The same on each of its ranks.
  std::string model_key() const;
};

// What a step has left, once the next backward pass begins or the script has ended.
struct Settled {
  int64_t number = 0;
  bool is_taken = true;
  bool is_last = false;
  std::string where;
  std::string settings;
  Digest batch;             // of all that was fed to a model for it
  bool is_by_loss = false;  // no inputs were seen, so the batch is known by its losses
  int64_t reductions = 0;   // the world's collectives from its first backward pass to the update
  int64_t weights = 0;      // a digest of them all, shards too
  std::string not_finite;   // the name of a weight
  std::vector<ParameterSet> sets;
  int64_t rounds = 0;  // the steps so far that had a backward pass, skipped ones too
  int64_t passes = 0;  // the backward passes so far
};

// One of the first backward passes.
struct Look {
  struct Weight {
    int64_t size = 0;
    Digest value;              // as the forward has used it
    Digest gradient;           // the rank's own, before anything has reduced it
    bool is_gathered = false;  // only for the pass
  };

  int64_t step = 0;  // how many came before
  Digest loss;
  bool communicates = false;   // its forward did, so it may have used other ranks' activations
  bool has_exchanged = false;  // the rank has made an all-to-all; known only on sim
  bool is_stage = false;       // it starts from a gradient that came from elsewhere
  bool has_modules = false;
  std::map<std::string, Weight> weights;
};

// Digests of the samples in one of the first batches, where no loader has given their indices.
struct Rows {
  Ints rows;
};

// The process's first backward pass.
struct TrainingBegun {
  int64_t time = 0;  // as files have theirs, in nanoseconds
};

// A file has been written that holds some of the rank's weights, or that could.
struct Saved {
  int64_t round = 0;  // how many there had been, when the weights were those
  std::string where;
  int64_t size = 0;
  bool is_sure = false;
  Names samples;  // of its bytes, in hex
};

// A module's load_state_dict. If it has taken no key for a prefix, that is one of the last two.
struct StateLoaded {
  int64_t model = 0;
  std::string where;
  std::string extra;
  std::string lacking;
};

// Before it trains, a restart has read a file that an earlier training wrote.
struct Resumed {
  std::string path;  // empty if it has that save's weights from elsewhere
  std::string where;
  std::optional<int64_t> round;  // of the save whose samples it holds
  bool may_be_save = false;
};

// The next three events come only from the runs of restarts.h.

struct Glimpse {
  int64_t size = 0;
  Digest digest;
  std::vector<double> values;  // its first few
};
using Glimpses = std::map<std::string, Glimpse>;

// What a search through all of a rank's objects has found.
struct Surroundings {
  Ints counters;                            // of torch's schedulers
  std::vector<double> scales;               // of its loss scalers
  std::vector<std::vector<double>> copies;  // the first values of each tensor that is like `head`
};

struct RoundBegun {
  int64_t number = 0;
  std::vector<double> sketch;  // the first values of several weights
  std::vector<double> head;    // and of the last
  std::optional<Glimpses> weights;
  std::optional<Surroundings> surroundings;
};

// One of its backward passes.
struct RoundFed {
  Digest inputs;
  Digest indices;  // of the batch that a loader gave last, if it shuffles
  Ints samples;    // indices, or else digests of rows
  std::optional<int64_t> loader_pass;
  std::optional<int64_t> epoch;  // of its sampler
  std::vector<double> loss;      // or none
};

// One of its optimizers is about to step.
struct RoundUpdate {
  std::string optimizer;  // its class
  std::vector<double> rates;
  Glimpses weights;
  std::map<std::string, Glimpses> states;  // by weight
};

// A pass over a DataLoader.
struct PassBegun {
  int64_t pass = 0;  // the rank's own number for it
  std::string where;
  std::optional<int64_t> size;    // of the data set
  std::optional<int64_t> length;  // in batches
  int64_t dataset = 0;            // the rank's own number for it
  bool shuffles = false;
  bool may_shuffle = false;  // no setting of its sampler says that it does not
  bool is_weighted = false;
  int64_t choices = 0;  // for the first sample
  std::optional<int64_t> epoch;
  Ints share;        // the rank and the world of a DistributedSampler; empty for any other
  std::string seed;  // that torch's own shuffles by; empty for any other
  std::string site;  // names its loader alike in every run
};

struct BatchFetched {
  int64_t pass = 0;
  Ints order;     // the indices that were drawn since the last; only a pass's first few are told
  Digest digest;  // only of its first batch
  int64_t drawn = 0;  // all the pass's indices so far
};

struct PassExhausted {
  int64_t pass = 0;
};

// The first forward since a batch was fetched, of those that learn or of those that do not.
struct Forward {
  bool learns = false;
};

// A forward that learns nothing.
struct Evaluated {
  struct Start {
    Digest digest;            // of its inputs
    int64_t layers = 0;       // that it has called, of which the last is its head
    bool is_resting = false;  // its model can be trained, and is in eval mode
    std::string where;
  };

  int64_t number = 0;
  std::optional<Start> start;  // unless it follows one of the same model, with no new pass between
  bool has_drawn = false;      // a random number, since that one
};

// The lines with a digit that a rank has printed or logged since its first evaluation began.
struct Reported {
  struct Line {
    int64_t forwards = 0;  // that had learnt nothing until then
    int64_t steps = 0;
    std::string text;
  };

  std::vector<Line> lines;
};

// The next six come only from the probes of references.h. A gradient or an update there is a
// sketch: a few signed sums over a whole weight's values, of which a shard gives its part.

// What the rank's optimizers have got in one round, which is a step of each.
struct Measured {
  struct Part {
    std::string name;  // of a weight of the one process
    int64_t size = 0;
    int64_t count = 0;             // of that weight's values that it has
    int64_t region = 0;            // stands for which those are
    std::vector<double> gradient;  // empty if it has none
    std::vector<double> update;
    double rate = 1;
  };

  std::vector<double> losses;  // the first, and the sum of all; or none
  std::vector<double> gains;   // by which its own gradients were multiplied
  int64_t passes = 0;
  int64_t values = 0;  // that its optimizers hold
  Json dtypes;
  Json reduced;            // the dtypes in which ranks have added up
  bool has_calls = false;  // within an update
  bool is_by_hand = false;
  std::string where;
  std::vector<Part> parts;
};

// In the first round, in the order in which they have returned.
struct ModulesCalled {
  struct Module {
    std::string name;
    std::string label;  // for a report
    std::string where;
    int64_t width = 0;           // the last size of its output
    std::vector<double> output;  // its first few values
  };

  std::vector<Module> modules;
};

// From the rank's own batch, before anything has reduced it. Only of a few weights.
struct OwnGradient {
  std::string name;
  std::vector<double> gradient;
};

struct SourceFound {
  std::string source;  // of its batches, as the worker's interventions/freeze.py names it
};

// A forward has drawn random numbers.
struct Drawn {};

// A restart has loaded a save after passes that led to no step. Its first round begins again.
struct WarmedUp {};

// The probe has given up.
struct Unfit {
  std::string why;
};

// The next four say what could notice a mishap.

// A handler round its first forward could take an error for lack of memory.
struct ErrorsCaught {};

struct SignalsHandled {
  Ints numbers;
};

// For the first time at some line, since training began.
struct ClockRead {
  int64_t passes = 0;  // whose forward has begun
  bool is_users = false;
};

// A loader's first batch.
struct LoaderSeen {
  struct DataSet {
    std::string name;  // of its class
    int64_t size = 0;
    int64_t part = 0;  // stands for a Subset's indices

    bool operator==(const DataSet&) const = default;
  };

  std::string site;
  std::vector<DataSet> data_sets;  // from the outermost Subset; or those that a stream holds
  Ints indices;
  bool is_even = false;  // its sampler is torch's, which gives all ranks as many
  bool may_have_labels = false;
  int64_t batch_size = 1;
};

// A line that the rank runs for the first time, after a mishap.
struct Detour {
  std::string line;
};

// The rank's batch in the step of `alike-batch`.
struct BatchChosen {
  std::string trait;  // empty if it is as it was
  int64_t traits = 0;
  Ints indices;
};

struct FileUsed {
  Point point;
  // "./..." in the working folder, "$TMPDIR/..." there, and otherwise absolute.
  std::string path;
  std::string where;  // the user's own line; `point.line` may be a library's
  Digest found;  // what a look saw, or none if the path was not there; what a write went on with
  bool existed = false;
  bool failed = false;
  double time = 0;
  int64_t calls = 0;  // that the rank had made
};

// By the rank's launcher, if there are others beside that. It comes before all that `ranks` do.
struct LauncherUsed : FileUsed {
  Ints ranks;
};

// What a file held once the rank had closed it. Only for a use at a line that is held back.
struct FileWritten {
  std::string path;
  Digest content;  // none if it was empty
  double time = 0;
};

struct FileLocked {
  std::string path;
  double time = 0;
};

struct StoreUsed {
  bool wrote = false;
  double time = 0;
};

// The host has waited for the calls that it had queued on its GPU.
struct StreamAwaited {
  double time = 0;
};

// A rank's last event, however its script has ended, unless the process has died.
struct Ended {
  bool has_called = false;  // a collective
  bool compiled = false;
  bool used_wrong_gpu = false;
  bool has_come_to_end = false;  // of its script, with no error and no call of exit
};

// These two come from the harness, and are no one rank's.
struct CallsMet {
  std::vector<harness::Watcher::Party> parties;
};
struct RunEnded {};

}  // namespace rankcheck::properties::script
