// Internal. A script's case and contract.
#pragma once

#include <rankcheck/harness/model/scope.h>

namespace rankcheck::properties::script {

using harness::Ints;
using harness::Json;
using harness::Names;

// What a rank does with a path.
enum class Use {
  kAsk,   // whether it exists
  kList,  // a folder
  kRead,
  kOpen,     // to write, which makes or empties the file
  kFill,     // the file that it has just opened
  kAppend,   // or change a part
  kReplace,  // by a rename
  kMake,     // a file or folder that must not exist yet
  kEnsure,   // a folder that may exist
  kRemove,
  kGoOn,  // with writing a file that was still open when the rank gave others a sign
};

const Names& use_names();

// One use of a path, named so that another run can find it: a path may have the time in it.
struct Point {
  int64_t rank = 0;
  Use use = Use::kAsk;
  std::string line;
  int64_t nth = 0;  // among that rank's such uses at that line

  bool operator==(const Point&) const = default;
  static Point read(const Json& data, int64_t world);
  Json write() const;
};

// "none", and then those of mishaps/mishap.h.
const Names& event_names();

struct ScriptCase {
  int64_t world = 2;
  int64_t nodes = 1;
  int64_t rng_seed = 0;
  int64_t hash_seed = 1;  // of rank 0
  // None, or two uses that no collective orders. The case then starts by holding back each in turn.
  std::vector<Point> held;
  // Positions in event_names(). The second comes a step after the first.
  int64_t event = 0;
  int64_t also = 0;
  int64_t rank = 0;
  int64_t step = 1;
  int64_t way = 0;  // which signal, length or trait
  // It has more ranks than the script need be meant for, so only a hang or a drift counts.
  bool is_lenient = false;

  static ScriptCase read(const Json& data);
  Json write() const;
  std::string describe() const;
  ScriptCase without_event() const { return {world, nodes, rng_seed, hash_seed, held}; }
  int64_t node_of(int64_t rank) const { return rank / (world / nodes); }
};

struct ScriptTerms {
  enum Replicas { kTrained, kReduced, kWrapped, kAll, kNone } replicas;
  bool is_sharded;
  enum Files { kShared, kPerNode, kUnchecked } files;
  Names unordered;      // patterns of paths
  int scale_power = 0;  // of the world size, by which the gradient is to differ from one process's
  bool needs_exact_weights = false;
  bool needs_whole_metrics = true;
  Names resets;  // what a restart drops on purpose
  bool is_elastic = false;
  bool needs_safe_saves = true;
};

}  // namespace rankcheck::properties::script
