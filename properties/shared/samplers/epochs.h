// Internal. What a sampler of either kind yielded, and the properties that both kinds have.
#pragma once

#include <rankcheck/properties/shared/samplers/plan.h>

#include <span>

namespace rankcheck::properties::sampler {

// One iteration over one rank's sampler.
struct Pass {
  std::optional<int64_t> length;  // what len() said
  Ints indices;
  std::optional<Ints> batches;         // their sizes, if it yielded batches
  bool cut = false;                    // it had not ended at the task's limit
  std::optional<int64_t> refilled;     // the first batch that changed after it was yielded
  std::optional<int64_t> inner_epoch;  // at which our own sampler, inside the subject, last ran
  // Of a loader: for each index, the worker that read it, or -1. Empty if none had a part.
  Ints workers;
  int64_t worker_count = 0;

  int64_t items() const { return std::ssize(batches ? *batches : indices); }
  // The batches, if it yielded any.
  std::vector<std::span<const int64_t>> split() const;
  // What one worker read, in order.
  Ints read_by(int64_t worker) const;
  // "3 indices", "1 batch".
  std::string counted(int64_t count) const;
  bool yields_as(const Pass& other) const {
    return indices == other.indices && batches == other.batches;
  }
};

struct Epoch {
  int64_t seed = 0;
  int64_t number = 0;
  std::vector<Pass> ranks;
  // For a message: empty for the case's own seed and epoch, and otherwise " (epoch 2)".
  std::string when;
  // False for a pass whose order is the subject's to choose, such as a second one in an epoch.
  bool is_ordered = true;

  bool cut() const { return std::ranges::any_of(ranks, &Pass::cut); }
  // How often each sample was drawn. Indices out of range are left out.
  std::vector<int32_t> draws(int64_t size) const;
  // "rank 0 yields [0, 2]", a line for each rank of a small epoch, each after a line break.
  std::string listing() const;
  // "rank 0's worker 1" or "rank 0": who drew the index at this place in a rank's pass.
  std::string reader(size_t rank, size_t place) const;
  // If there are workers, a line on who drew each of the first few of these samples.
  std::string drawers(const Ints& samples) const;
  // For reports that draw; null for an epoch too large to draw.
  Json evidence(int64_t size) const;
};

struct Epochs {
  Epochs(const harness::Trial& trial, Plan plan, int64_t size, const LoopTerms& terms);

  // The gravest outcome of `check` over all epochs, and the first of those.
  template <typename Check>
  Outcome each(Check check) const {
    Outcome result;
    for (const Epoch& epoch : all) {
      Outcome outcome = check(epoch);
      if (outcome.state > result.state) result = std::move(outcome);
      if (result.state != Outcome::kBroken) continue;
      result.evidence = epoch.evidence(size);
      break;
    }
    return result;
  }

  // The epochs that the first instance ran.
  std::span<const Epoch> run() const { return std::span(all).first(run_length); }
  const Json& result(size_t job, size_t rank) const { return observation[job].ranks[rank].result; }

  const std::vector<Job>& jobs;
  const harness::Observation& observation;
  const harness::Contract& contract;
  LoopTerms terms;
  Plan plan;
  int64_t size;
  bool has_epochs = false;
  // The first instance's, the other seeds', the second job's, and then those of the steps.
  std::vector<Epoch> all;
  size_t run_length = 0;
  size_t second_job = 0;  // where that job's start
  size_t of_steps = 0;
};

Pass read_pass(const Json& json);

// "[3, 1, 4, ...]".
std::string brief(std::span<const int64_t> indices);

constexpr const char* kNoOrder = "the contract names no order; declare `order` to check it";

Outcome in_range(const Epochs& epochs);
Outcome equal_lengths(const Epochs& epochs, int64_t slack);
Outcome len_matches(const Epochs& epochs);
Outcome no_aliasing(const Epochs& epochs);
Outcome repeatable(const Epochs& epochs);
Outcome resumes(const Epochs& epochs);
// The part of `resumes` that holds however loosely the subject resumes. None if it is not broken.
std::optional<Outcome> short_epoch_after_resume(const Epochs& epochs);
// The skip of `resumes` in a case where nothing was resumed.
Outcome not_resumed(const Epochs& epochs);

// `freedom` is a number of things that the sampler is surely free to put in any order on a rank.
Outcome reshuffles(const Epochs& epochs, int64_t freedom);

// For shuffle=False.
Outcome keeps_one_order(const Epochs& epochs);

// The skip of a property of shuffling, in a case with shuffle=False.
Outcome not_shuffled(const Epochs& epochs);

// `group_of` gives each sample's group. The samples of a group are owed the same chance.
Outcome no_starvation(const Epochs& epochs, const std::vector<int32_t>& group_of);

}  // namespace rankcheck::properties::sampler
