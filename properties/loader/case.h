// Internal. The contract and the case of a loader, and the jobs that a case becomes.
#pragma once

#include <rankcheck/properties/shared/samplers/sharded_case.h>

namespace rankcheck::properties::loader {

using harness::Draw;
using harness::Ints;
using harness::Job;
using harness::Json;
using harness::Names;
using harness::Outcome;
using harness::Scope;

constexpr int64_t kMaxWorkers = 64;
constexpr int64_t kMaxShards = 100'000;

std::vector<harness::ContractKey> loader_keys();

struct Terms : sampler::Terms {
  explicit Terms(const Scope& scope);

  bool has_equal_lengths;
  bool saves_at_end;
  bool shuffles_only_shards;
  std::string key;
  enum Resume { kSameItems, kNoLoss, kElastic, kNever } resume;
  enum Shards { kAny, kNonempty, kEnough, kEven } shards;

  // The rest is known of the subject.
  bool takes_shards;
  bool is_bare;  // an IterableDataset, which gets its DataLoader from us
  bool is_stream;
  bool has_state;
};

enum class Saved { kMiddle, kStart, kEnd };
const Names& saved_names();

struct Case : sampler::Case {
  int64_t num_workers = 0;
  bool persistent = false;
  // Sample ids count up through the shards. Empty if the subject takes none.
  Ints shard_sizes;
  Saved saved = Saved::kMiddle;
  // Where an elastic resume goes on. No ranks stands for none.
  int64_t resume_world = 0;
  int64_t resume_workers = 0;

  static Case read(const Json& data);
  Json write() const;  // NOLINT(bugprone-derived-method-shadowing-base-method)
  std::string describe() const;
  std::vector<Job> jobs(const Scope& scope) const;
  // Runs the rest of the epoch on the other ranks and workers, from what the first job saved. None
  // if the case has no such resume.
  std::optional<Job> elastic_job(const harness::Trial& trial) const;

  int64_t readers() const { return plan.world * std::max<int64_t>(1, num_workers); }
  int64_t shards() const { return std::ssize(shard_sizes); }
};

// `size` samples in so many shards, as evenly as they go.
Ints evenly(int64_t size, int64_t shards);

}  // namespace rankcheck::properties::loader
