#include <fmt/format.h>
#include <rankcheck/properties/sampler/case.h>

namespace rankcheck::properties::sampler {

Terms::Terms(const harness::Contract& contract)
    : remainder(contract.choice<Remainder>("remainder")),
      order(contract["order"] == "any" ? std::nullopt : std::optional(contract["order"])),
      may_refuse(contract["refusals"] == "allowed"),
      loop(contract) {}

Case Case::read(const Json& data) {
  static const Names names = Plan::with_fields({"size", "shuffle", "drop_last", "batch_size"});
  const harness::Fields fields(data, names);
  Case c{.size = fields.integer("size", 0, kMaxSize),
         .shuffle = fields.boolean("shuffle", true),
         .drop_last = fields.boolean("drop_last", false)};
  if (fields.has("batch_size")) c.batch_size = fields.integer("batch_size", 1, 1 << 16);
  c.plan = Plan::read(fields, c.size);
  return c;
}

Json Case::write() const {
  Json data = {
      {"world", plan.world}, {"size", size}, {"shuffle", shuffle}, {"drop_last", drop_last}};
  if (batch_size) data["batch_size"] = *batch_size;
  plan.write(data);
  return data;
}

std::string Case::describe() const {
  return fmt::format(
      "{}, {}{}{}{}{}", harness::counted(plan.world, "rank"), harness::counted(size, "sample"),
      batch_size ? fmt::format(", batches of {}", *batch_size) : "",
      shuffle ? "" : ", not shuffled", drop_last ? ", drop_last" : "", plan.describe());
}

std::vector<Job> Case::jobs(const Scope& scope) const {
  const auto& terms = scope.as<Terms>();
  Json task = {{"size", size}, {"options", {{"shuffle", shuffle}, {"drop_last", drop_last}}}};
  if (batch_size) task["options"]["batch_size"] = *batch_size;
  if (terms.may_refuse) task["may_refuse"] = "at-once";
  std::vector<Job> jobs =
      plan_jobs(plan, task, size, size / plan.world + batch_size.value_or(1), scope, terms.loop);
  for (Job& job : jobs) job.may_refuse = terms.may_refuse;
  // A few cases also try a rank beyond the world. They do so with no group, where nothing can wait
  // for that rank.
  if (scope.takes("rank") && scope.takes("world") && plan.world == 2 && size == 4) {
    jobs.push_back(refusal_job(plan, task, plan.world));
    jobs.back().grouped = false;
  }
  return jobs;
}

}  // namespace rankcheck::properties::sampler
