#include <fmt/format.h>
#include <rankcheck/properties/shared/samplers/plan.h>

#include <algorithm>

namespace rankcheck::properties::sampler {
namespace {

constexpr int64_t kMaxSeed = int64_t{1} << 61;
constexpr int64_t kMaxSmallSeed = 1 << 20;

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

Names Plan::with_fields(Names own) {
  own.insert(own.end(),
             {"world", "seed", "epoch", "epochs", "stop_after", "rng_seed", "hash_seeds"});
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
            .hash_seeds = fields.integers("hash_seeds", 0, UINT32_MAX, Ints{1, 2})};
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
}

bool Plan::is_small() const { return seed >= 0 && seed <= kMaxSmallSeed && epoch <= kMaxSmallSeed; }

std::string Plan::describe() const {
  return (seed == 0 ? "" : fmt::format(", seed {}", seed)) +
         (epoch == 0 ? "" : fmt::format(", epoch {}", epoch));
}

int64_t usual_epochs(int64_t size) { return size <= 5000 ? 4 : size <= 3'000'000 ? 2 : 1; }

// Sound code may multiply the seed and hand it to NumPy, which takes 32 bits and no sign.
void draw_plan(Json& data, int64_t size, Draw& draw) {
  data["seed"] = draw.one_in(3) ? 0 : draw.uniform(1, draw.one_in(2) ? 3 : 1000);
  data["epoch"] = draw.one_in(3) ? 0 : draw.uniform(1, draw.one_in(2) ? 3 : 300);
  data["epochs"] = size <= kMaxLongRunSize && draw.one_in(30) ? kLongRun : usual_epochs(size);
  data["stop_after"] = draw.edgy(0, size / data["world"].get<int64_t>(), data["world"]);
  data["rng_seed"] = draw.uniform(0, 1'000'000);
}

void shrink_plan(const Json& data, std::vector<Json>& shrinks) {
  for (const auto& [field, target] : {std::pair{"seed", 0}, {"epoch", 0}, {"stop_after", 1}}) {
    if (data[field] == target) continue;
    for (const int64_t value : harness::towards(data[field], target)) {
      shrinks.push_back(with(data, {{field, value}}));
    }
  }
  if (data["rng_seed"] != 0) shrinks.push_back(with(data, {{"rng_seed", 0}}));
}

Json with(Json data, const Json& changes) {
  data.update(changes);
  return data;
}

Json forced_fields(const Scope& scope, const Json& defaults) {
  const Json given = scope.subject.value("given", Json::object());
  Json forced = Json::object();
  for (const auto& [field, value] : defaults.items()) {
    if (given.contains(field)) {
      forced[field] = given[field];
    } else if (!scope.takes(field)) {
      forced[field] = value;
    }
  }
  return forced;
}

std::string conflict_with(const Json& forced, const Json& data, const Scope& scope) {
  for (const auto& [field, value] : forced.items()) {
    if (data.value(field, Json()) == value) continue;
    if (scope.subject.value("given", Json::object()).contains(field)) {
      return fmt::format("--arg has set {} to {}", field, harness::to_text(value));
    }
    return field == "epoch" ? "the subject has no set_epoch"
                            : fmt::format("the subject takes no {}", field);
  }
  return "";
}

std::vector<Job> plan_jobs(const Plan& plan, const Json& task, int64_t size, int64_t share,
                           const Scope& scope) {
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
  second["instances"].push_back(instance(plan.seed, {plan.epoch}));
  if (plan.epochs > 2) second["instances"].push_back(instance(plan.seed, {epochs[1]}));

  std::vector<Job> jobs = {make_job(plan, first, 0), make_job(plan, second, 1)};
  // Every rank may shuffle the whole dataset in every pass, and they share this machine's cores.
  const double work = static_cast<double>(std::max(size, share)) * plan.world * (plan.epochs + 4);
  for (Job& job : jobs) job.patience = 1 + static_cast<int64_t>(work / 2e6);
  return jobs;
}

Job refusal_job(const Plan& plan, const Json& task, int64_t rank_offset) {
  const Json instances = Json::array({instance(plan.seed, {plan.epoch})});
  return make_job(plan,
                  with(task, {{"instances", instances}, {"limit", 2048}, {"may_refuse", true}}), 0,
                  rank_offset);
}

int64_t affordable_cases(int64_t size, const Scope& scope) {
  const int64_t least = scope.fixed.contains("world") ? 2 : 6;
  const int64_t work = std::max<int64_t>(1, size) * scope.pinned("world", 4);
  return std::clamp<int64_t>(1'000'000 / work, least, 1000);
}

}  // namespace rankcheck::properties::sampler
