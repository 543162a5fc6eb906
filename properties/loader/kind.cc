#include <fmt/format.h>
#include <rankcheck/properties/loader/parts.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/shared/samplers/driver.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

int64_t default_loader_cases(const Scope& scope) {
  const Json given = scope.described("given");
  const int64_t world = scope.pinned("world", 2);
  const int64_t workers = scope.pinned(
      "num_workers", given.contains("num_workers") ? given["num_workers"].get<int64_t>() : 0);
  const int64_t by_processes = workers > 0 ? 100 / (world * workers) : 800 / world;
  return std::min(std::clamp<int64_t>(by_processes, 2, 150),
                  sampler::affordable_cases(20 * scope.pinned("size", 1), scope));
}

// What a function returns is known only once it has run.
Job first_pass(const Scope& scope) {
  Job job = loader::Case::read(loader::deciding_cases(scope)[0]).jobs(scope)[1];
  job.role = Role::kProbe;
  for (Json& task : job.tasks) task["is_studied"] = true;
  return job;
}

void learn_of_loader(const Trial& study, Scope& scope) {
  const Json& found = study.observation[0].ranks[0].result;
  if (found.contains("misfit")) throw UsageError(found["misfit"].get<std::string>());
  if (!found.contains("sort")) return;
  scope.subject.update(found["sort"]);
  Names takes = scope.subject.at("takes");
  if (scope.subject["is_bare"] == false && scope.subject["takes_workers"] == false) {
    std::erase(takes, "num_workers");
    if (found.at("num_workers") > 0) scope.subject["given"]["num_workers"] = found["num_workers"];
  }
  if (found.at("set_epoch") == false) std::erase(takes, "epoch");
  scope.subject["takes"] = takes;
}

Names untried_workers(const Scope& scope) {
  if (scope.fixed.contains("world") || scope.fixed.contains("num_workers")) return {};
  if (!scope.takes("num_workers")) {
    return scope.described("given").contains("num_workers")
               ? Names()
               : Names{"workers (it takes no num_workers)"};
  }
  return {fmt::format("more than {} workers over all ranks (--fix)", loader::kMaxReaders)};
}

class LoaderKind : public Kind {
 public:
  LoaderKind()
      : Kind({.name = "loader",
              .summary = "L(dataset or shards or files, num_workers, ...): a DataLoader, an "
                         "IterableDataset or "
                         "the like, "
                         "which yields a rank's samples",
              .driver = "loader",
              .contract_keys = loader::loader_keys(),
              .properties = loader::list_properties(),
              .recorder = &sampler_recorder(),
              .has_study = true,
              .mixes_hash_seeds = true}) {}

  std::any terms(const Scope& scope) const override { return loader::Terms(scope); }
  Space space(const Scope& scope) const override {
    Space space = loader::space(scope);
    space.default_cases = default_loader_cases(scope);
    space.first_cases = [&scope](Draw& draw) { return loader::first_cases(scope, draw); };
    return space;
  }

  Case read(const Json& data) const override { return Case::of(loader::Case::read(data)); }
  std::string describe(const Case& c) const override { return c.as<loader::Case>().describe(); }

  Jobs next_jobs(const Trial& trial) const override {
    if (trial.is_study()) return trial.jobs.empty() ? Jobs{first_pass(trial.scope)} : Jobs();
    const auto& c = trial.c.as<loader::Case>();
    if (trial.jobs.empty()) return c.jobs(trial.scope);
    const auto elastic =
        trial.last(Role::kRestart) != nullptr ? std::nullopt : c.elastic_job(trial);
    return elastic ? Jobs{*elastic} : Jobs();
  }
  std::vector<Outcome> judge(const Trial& trial) const override {
    return loader::judge(loader::Facts(trial));
  }

  void settle(Scope& scope) const override { sampler::settle_sharded(scope); }
  std::vector<Json> deciding_cases(const Scope& scope, std::string_view key) const override {
    return key == "remainder" ? loader::deciding_cases(scope) : std::vector<Json>();
  }

  void learn(const Trial& trial, const std::vector<Outcome>& /*outcomes*/,
             Scope& scope) const override {
    if (trial.is_study()) learn_of_loader(trial, scope);
  }

  Conclusion conclude(const Scope& scope) const override {
    return {.untried = untried_workers(scope)};
  }
  Declarations skipped(const Trial& trial) const override { return sampler::skipped_steps(trial); }
  Explanation explain(const Trial& trial) const override {
    return {
        sampler::sharded_hints(trial, trial.c.as<loader::Case>(), trial.scope.as<loader::Terms>())};
  }
  Names remarks(const Trial& trial) const override {
    return loader::account_for_epoch(loader::Facts(trial));
  }
};

}  // namespace

const Kind& loader_kind() {
  static const LoaderKind kind;
  return kind;
}

}  // namespace rankcheck::properties
