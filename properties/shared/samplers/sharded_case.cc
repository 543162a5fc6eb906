#include <fmt/format.h>
#include <rankcheck/properties/shared/samplers/sharded_case.h>

namespace rankcheck::properties::sampler {

std::vector<harness::ContractKey> sharded_keys() {
  std::vector<harness::ContractKey> keys = {
      {"remainder",
       {"pad", "drop", "exact", "replacement"},
       "what the world doesn't divide is: drawn again; left out; dealt unequally; or any "
       "sample may repeat or be missed",
       {"pad", "drop"},
       {"disjoint", "coverage"}},
      {"size", {"any", "at-least-world"}, "the dataset sizes it takes"},
      {"order",
       {"any", "python", "torch"},
       "whose shuffle by seed + epoch it follows, bit for bit"},
      {"refusals",
       {"none", "allowed"},
       "whether a set-up that every rank refuses at once with a ValueError is skipped"}};
  std::ranges::move(loop_keys(), std::back_inserter(keys));
  return keys;
}

void settle_sharded(Scope& scope) {
  if (scope.contract["order"] != "any" && scope.contract["remainder"] == "replacement") {
    throw harness::UsageError(
        "an order is a permutation, so it can't be declared with remainder=replacement");
  }
  const bool always_drops = scope.subject.value("given", Json::object()).value("drop_last", false);
  if (always_drops &&
      scope.contract.term("remainder").source == harness::Contract::Source::kDefault) {
    scope.contract.infer("remainder", "drop");
  }
}

Terms::Terms(const harness::Contract& contract)
    : remainder(contract.choice<Remainder>("remainder")),
      order(contract["order"] == "any" ? std::nullopt : std::optional(contract["order"])),
      may_refuse(contract["refusals"] == "allowed"),
      loop(contract) {}

Names Case::with_fields(Names own) {
  own.insert(own.end(), {"size", "shuffle", "drop_last", "batch_size"});
  return Plan::with_fields(std::move(own));
}

Case Case::read(const harness::Fields& fields) {
  Case c{.size = fields.integer("size", 0, kMaxSize),
         .shuffle = fields.boolean("shuffle", true),
         .drop_last = fields.boolean("drop_last", false)};
  if (fields.has("batch_size")) c.batch_size = fields.integer("batch_size", 1, 1 << 16);
  c.plan = Plan::read(fields, c.size);
  c.runs = fields.integer("runs", c.is_huge() ? 1 : 2, 2, 2);
  return c;
}

Json Case::write() const {
  Json data = {
      {"world", plan.world}, {"size", size}, {"shuffle", shuffle}, {"drop_last", drop_last}};
  if (batch_size) data["batch_size"] = *batch_size;
  plan.write(data);
  if (runs == 1) data["runs"] = runs;
  return data;
}

std::string Case::describe(const std::string& data, const std::string& readers) const {
  return fmt::format("{}{}, {}{}{}{}{}{}", harness::counted(plan.world, "rank"), readers,
                     harness::counted(size, "sample"), data,
                     batch_size ? fmt::format(", batches of {}", *batch_size) : "",
                     shuffle ? "" : ", not shuffled", drop_last ? ", drop_last" : "",
                     plan.describe());
}

std::vector<Job> Case::jobs(const Scope& scope, const Terms& terms, Json task) const {
  task["size"] = size;
  task["options"].update({{"shuffle", shuffle}, {"drop_last", drop_last}});
  if (batch_size) task["options"]["batch_size"] = *batch_size;
  if (terms.may_refuse) task["may_refuse"] = "at-once";
  std::vector<Job> jobs =
      plan_jobs(plan, task, size, size / plan.world + batch_size.value_or(1), scope, terms.loop);
  jobs.resize(runs);
  for (Job& job : jobs) job.may_refuse = terms.may_refuse;
  // A few cases also try a rank beyond the world. They do so with no group, where nothing can wait
  // for that rank.
  if (scope.takes("rank") && scope.takes("world") && plan.world == 2 && size == 4) {
    jobs.push_back(refusal_job(plan, task, plan.world));
    jobs.back().grouped = false;
  }
  return jobs;
}

Names sharded_hints(const harness::Trial& trial, const Case& c, const Terms& terms) {
  Names hints = hint_at_size(c.size, trial.scope.contract);
  const auto refuses = [](const harness::RankRecord& rank) {
    return rank.deliberate && rank.error == "ValueError";
  };
  if (!terms.may_refuse && std::ranges::all_of(trial.observation.back().ranks, refuses))
    hints.push_back(
        trial.scope.contract.hint("it may refuse such a set-up", "refusals", "allowed"));
  return hints;
}

}  // namespace rankcheck::properties::sampler
