#include <fmt/format.h>
#include <rankcheck/properties/loader/parts.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/shared/samplers/driver.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

class LoaderKind : public Kind {
 public:
  std::string name() const override { return "loader"; }
  std::string summary() const override {
    return "L(dataset or shards or files, num_workers, ...): a DataLoader, an IterableDataset or "
           "the like, "
           "which yields a rank's samples";
  }
  std::string driver() const override { return "loader"; }
  std::vector<ContractKey> contract_keys() const override { return loader::loader_keys(); }
  std::vector<PropertyInfo> properties() const override { return loader::list_properties(); }

  std::any terms(const Scope& scope) const override { return loader::Terms(scope); }
  Space space(const Scope& scope) const override { return loader::space(scope); }

  Case read(const Json& data) const override { return Case::of(loader::Case::read(data)); }
  std::string describe(const Case& c) const override { return c.as<loader::Case>().describe(); }

  std::vector<Job> jobs(const Case& c, const Scope& scope) const override {
    return c.as<loader::Case>().jobs(scope);
  }
  std::vector<Job> closer_look(const Trial& trial) const override {
    const auto elastic = trial.c.as<loader::Case>().elastic_job(trial);
    return elastic ? std::vector{trial.jobs[0], trial.jobs[1], *elastic} : std::vector<Job>();
  }
  std::vector<Outcome> judge(const Trial& trial) const override {
    return loader::judge(loader::Facts(trial));
  }

  const Recorder* recorder() const override { return &sampler_recorder(); }

  void settle(Scope& scope) const override { sampler::settle_sharded(scope); }
  std::vector<Json> probes(const Scope& scope, std::string_view key) const override {
    return key == "remainder" ? loader::probes(scope) : std::vector<Json>();
  }
  std::vector<Json> first_cases(const Scope& scope, Draw& draw) const override {
    return loader::first_cases(scope, draw);
  }

  // What a function returns is known only once it has run.
  void study(Scope& scope, const RunJob& run) const override {
    Job job = loader::Case::read(loader::probes(scope)[0]).jobs(scope)[1];
    for (Json& task : job.tasks) task["is_studied"] = true;
    const Run studied = run(job);
    const Json& found = studied.ranks[0].result;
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

  Names untried(const Scope& scope) const override {
    if (scope.fixed.contains("world") || scope.fixed.contains("num_workers")) return {};
    if (!scope.takes("num_workers")) {
      return scope.described("given").contains("num_workers")
                 ? Names()
                 : Names{"workers (it takes no num_workers)"};
    }
    return {fmt::format("more than {} workers over all ranks (--fix)", loader::kMaxReaders)};
  }
  Declarations skipped(const Trial& trial) const override { return sampler::skipped_steps(trial); }
  Names hints(const Trial& trial) const override {
    return sampler::sharded_hints(trial, trial.c.as<loader::Case>(),
                                  trial.scope.as<loader::Terms>());
  }
  Names remarks(const Trial& trial) const override {
    return loader::account_for_epoch(loader::Facts(trial));
  }

  bool mixes_hash_seeds() const override { return true; }
  int64_t default_cases(const Scope& scope) const override {
    const Json given = scope.described("given");
    const int64_t world = scope.pinned("world", 2);
    const int64_t workers = scope.pinned(
        "num_workers", given.contains("num_workers") ? given["num_workers"].get<int64_t>() : 0);
    const int64_t by_processes = workers > 0 ? 100 / (world * workers) : 800 / world;
    return std::min(std::clamp<int64_t>(by_processes, 2, 150),
                    sampler::affordable_cases(20 * scope.pinned("size", 1), scope));
  }
};

}  // namespace

const Kind& loader_kind() {
  static const LoaderKind kind;
  return kind;
}

}  // namespace rankcheck::properties
