#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/shared/samplers/plan.h>

#include <algorithm>

namespace rankcheck::properties::sampler {
namespace {

constexpr int64_t kMaxSeed = int64_t{1} << 61;
constexpr int64_t kMaxSmallSeed = 1 << 20;
// Past this many samples over all ranks, the passes of the steps would double a long wait.
constexpr int64_t kMaxSteppedWork = 200'000;

int64_t usual_epochs(int64_t size) { return size <= 5000 ? 4 : size <= 3'000'000 ? 2 : 1; }

// `first`, then the lowest other numbers from 0.
Ints starting_with(int64_t first, int64_t count) {
  Ints values = {first};
  for (int64_t next = 0; std::ssize(values) < count; ++next) {
    if (next != first) values.push_back(next);
  }
  return values;
}

Json instance(int64_t seed, const Ints& epochs) { return {{"seed", seed}, {"epochs", epochs}}; }

Job make_job(const Plan& plan, Json task, int turn, int64_t rank_offset = 0) {
  Job job{.rng_seed = plan.rng_seed + turn * harness::kMaxWorld};
  task["world"] = plan.world;
  for (int64_t rank = 0; rank < plan.world; ++rank) {
    task["rank"] = rank + rank_offset;
    job.tasks.push_back(task);
    job.hash_seeds.push_back(plan.hash_seeds[(rank + turn) % 2]);
  }
  return job;
}

}  // namespace

const Names& step_names() {
  static const Names names = {
      "none", "second-pass", "break",     "peek",         "before-set-epoch", "pickle",
      "save", "load-first",  "late-peek", "save-between", "save-at-end"};
  return names;
}

std::string in_words(Step step) {
  constexpr const char* kWords[] = {
      "",
      "with a second pass in one epoch",
      "after a break",
      "after a peek in the epoch before",
      "before any set_epoch",
      "in a pickled copy",
      "with a state from a later epoch",
      "with load_state_dict before set_epoch",
      "after a peek in the same epoch",
      "with a state that is saved between set_epoch and the first item",
      "with a state from the end of the epoch before"};
  return kWords[static_cast<int>(step)];
}

std::vector<harness::ContractKey> loop_keys() {
  Names habits = step_names();
  habits.emplace_back(kEpochAfterResume);
  return {
      {"ranks", {"many", "one"}, "whether it shards, or is for a single process"},
      {"shuffles", {"yes", "no"}, "whether its set_epoch and its seed are there to shuffle"},
      {"seed", {"own", "global"}, "whether its order may follow the global generators"},
      {.name = "max-size",
       .values = {"none"},
       .meaning = "the most samples to try",
       .form = harness::ContractKey::kInteger,
       .low = 1,
       .high = INT64_MAX},
      {"batches", {"kept", "refilled"}, "whether a batch stays as it was once the next is yielded"},
      {.name = "never",
       .values = habits,
       .meaning = "the steps that its training loop never takes, with commas between",
       .form = harness::ContractKey::kList}};
}

LoopTerms::LoopTerms(const harness::Contract& contract)
    : is_alone(contract["ranks"] == "one"),
      shuffles(contract["shuffles"] != "no"),
      follows_global_seed(contract["seed"] == "global"),
      keeps_batches(contract["batches"] == "kept"),
      goes_on_after_resume(!harness::contains(contract.list("never"), kEpochAfterResume)),
      max_size(contract.integer("max-size").value_or(INT64_MAX)) {}

std::string hint_at_never(const harness::Contract& contract, std::string_view condition,
                          const std::string& name) {
  Names never = contract.list("never");
  std::erase(never, "none");
  never.push_back(name);
  return contract.hint(condition, "never", fmt::to_string(fmt::join(never, ",")));
}

Names Plan::with_fields(Names own) {
  own.insert(own.end(), {"world", "seed", "epoch", "epochs", "stop_after", "rng_seed", "hash_seeds",
                         "step", "next_step"});
  return own;
}

Plan Plan::read(const harness::Fields& fields, int64_t size) {
  const int64_t most_epochs = std::clamp<int64_t>(kMaxSize / std::max<int64_t>(1, size), 1, 1024);
  Plan plan{.world = fields.integer("world", 1, harness::kMaxWorld),
            .seed = fields.integer("seed", -kMaxSeed, kMaxSeed, 0),
            .epoch = fields.integer("epoch", 0, kMaxSeed, 0),
            .epochs = fields.integer("epochs", 1, most_epochs,
                                     size <= kMaxLongRunSize ? kLongRun : usual_epochs(size)),
            .stop_after = fields.integer("stop_after", 0, kMaxSize, 1),
            .rng_seed = fields.integer("rng_seed", 0, INT32_MAX, 0),
            .hash_seeds = fields.integers("hash_seeds", 0, UINT32_MAX, Ints{1, 2}),
            .steps = {fields.choice_of<Step>("step", step_names()),
                      fields.choice_of<Step>("next_step", step_names())}};
  // Most samplers shuffle the whole dataset on every rank.
  if (size * plan.world > kMaxSize && !fields.has("epochs")) plan.epochs = 1;
  if (plan.hash_seeds.size() != 2) throw harness::UsageError("'hash_seeds' must be two integers");
  return plan;
}

void Plan::write(Json& data) const {
  data["seed"] = seed;
  data["epoch"] = epoch;
  data["epochs"] = epochs;
  data["stop_after"] = stop_after;
  data["rng_seed"] = rng_seed;
  data["hash_seeds"] = hash_seeds;
  if (steps[0] != Step::kNone) data["step"] = step_names()[static_cast<int>(steps[0])];
  if (steps[1] != Step::kNone) data["next_step"] = step_names()[static_cast<int>(steps[1])];
}

bool Plan::is_small() const { return seed >= 0 && seed <= kMaxSmallSeed && epoch <= kMaxSmallSeed; }

std::string Plan::describe() const {
  std::string text = (seed == 0 ? "" : fmt::format(", seed {}", seed)) +
                     (epoch == 0 ? "" : fmt::format(", epoch {}", epoch));
  for (const Step step : steps) {
    if (step != Step::kNone) text += ", " + in_words(step);
  }
  return text;
}

void Plan::fit_to(int64_t size) {
  if (epochs < kLongRun || size > kMaxLongRunSize)
    epochs = size * world > kMaxSize ? 1 : usual_epochs(size);
  if (size * world > kMaxSteppedWork) steps = {};
  if (steps[0] == Step::kNone) std::swap(steps[0], steps[1]);
}

Json with(Json data, const Json& changes) {
  data.update(changes);
  return data;
}

std::vector<Job> plan_jobs(const Plan& plan, const Json& task, int64_t size, int64_t share,
                           const Scope& scope, const LoopTerms& terms) {
  const Ints epochs = starting_with(plan.epoch, plan.epochs);
  Json first = with(task, {{"limit", 8 * share + 2048}});
  Json second = first;
  first["instances"].push_back(instance(plan.seed, epochs));
  if (scope.takes("seed")) {
    for (const int64_t seed : starting_with(plan.seed, std::clamp<int64_t>(plan.epochs, 1, 4))) {
      if (seed != plan.seed) first["instances"].push_back(instance(seed, {plan.epoch}));
    }
  }
  if (plan.epochs > 1) first["stop_after"] = plan.stop_after;
  if (!terms.goes_on_after_resume) first["ends_after_resume"] = true;
  for (const Step step : plan.steps) {
    if (step != Step::kNone) first["steps"].push_back(step_names()[static_cast<int>(step)]);
  }
  second["instances"].push_back(instance(plan.seed, {plan.epoch}));
  if (plan.epochs > 2) second["instances"].push_back(instance(plan.seed, {epochs[1]}));

  std::vector<Job> jobs = {make_job(plan, first, 0), make_job(plan, second, 1)};
  if (terms.follows_global_seed) jobs[1].rng_seed = jobs[0].rng_seed;
  // Every rank may shuffle the whole dataset in every pass, and they share this machine's cores.
  const double work = static_cast<double>(std::max(size, share)) * plan.world * (plan.epochs + 4);
  for (Job& job : jobs) job.patience = 1 + static_cast<int64_t>(work / 2e6);
  return jobs;
}

Job refusal_job(const Plan& plan, const Json& task, int64_t rank_offset) {
  const Json instances = Json::array({instance(plan.seed, {plan.epoch})});
  return make_job(plan,
                  with(task, {{"instances", instances}, {"limit", 2048}, {"may_refuse", "always"}}),
                  0, rank_offset);
}

int64_t affordable_cases(int64_t size, const Scope& scope) {
  const int64_t least = scope.fixed.contains("world") ? 2 : 6;
  const int64_t work = std::max<int64_t>(1, size) * scope.pinned("world", 4);
  return std::clamp<int64_t>(1'000'000 / work, least, 1000);
}

harness::Declarations skipped_steps(const harness::Trial& trial) {
  harness::Declarations skipped;
  for (const harness::RankRecord& rank : trial.observation[0].ranks) {
    if (rank.result.contains("skipped"))
      skipped.merge(rank.result["skipped"].get<harness::Declarations>());
  }
  return skipped;
}

Names hint_at_size(int64_t size, const harness::Contract& contract) {
  if (size <= kMaxLongRunSize) return {};
  return {contract.hint("it never gets so many samples", "max-size", std::to_string(size - 1))};
}

}  // namespace rankcheck::properties::sampler
