#include <rankcheck/properties/sampler/kind.h>
#include <rankcheck/properties/sampler/properties.h>
#include <rankcheck/properties/sampler/space.h>
#include <rankcheck/properties/shared/samplers/driver.h>
#include <rankcheck/properties/shared/samplers/recorder.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

class SamplerKind : public Kind {
 public:
  std::string name() const override { return "sampler"; }
  std::string summary() const override {
    return "S(dataset, num_replicas, rank, ...): yields a rank's share of the indices, or batches "
           "of them";
  }
  std::string driver() const override { return "sampler"; }

  std::vector<ContractKey> contract_keys() const override {
    std::vector<ContractKey> keys = {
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
    std::ranges::move(sampler::loop_keys(), std::back_inserter(keys));
    return keys;
  }

  std::vector<PropertyInfo> properties() const override { return sampler::list_properties(); }

  std::any terms(const Scope& scope) const override { return sampler::Terms(scope.contract); }
  Space space(const Scope& scope) const override { return sampler::space(scope); }

  Case read(const Json& data) const override { return Case::of(sampler::Case::read(data)); }
  std::string describe(const Case& c) const override { return c.as<sampler::Case>().describe(); }

  std::vector<Job> jobs(const Case& c, const Scope& scope) const override {
    return c.as<sampler::Case>().jobs(scope);
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return sampler::judge(trial); }

  const Recorder* recorder() const override { return &sampler_recorder(); }

  MakeProgramDriver program_driver() const override { return sampler_program; }

  std::vector<Json> probes(const Scope& scope, std::string_view /*key*/) const override {
    return sampler::probes(scope);
  }
  void settle(Scope& scope) const override {
    if (scope.contract["order"] != "any" && scope.contract["remainder"] == "replacement") {
      throw UsageError(
          "an order is a permutation, so it can't be declared with remainder=replacement");
    }
    const bool always_drops =
        scope.subject.value("given", Json::object()).value("drop_last", false);
    if (always_drops && scope.contract.term("remainder").source == Contract::Source::kDefault) {
      scope.contract.infer("remainder", "drop");
    }
  }

  Declarations skipped(const Trial& trial) const override { return sampler::skipped_steps(trial); }
  Names hints(const Trial& trial) const override {
    Names hints = sampler::hint_at_size(trial.c.as<sampler::Case>().size, trial.scope.contract);
    const auto refuses = [](const RankRecord& rank) {
      return rank.deliberate && rank.error == "ValueError";
    };
    if (!trial.scope.as<sampler::Terms>().may_refuse &&
        std::ranges::all_of(trial.observation.back().ranks, refuses))
      hints.push_back(
          trial.scope.contract.hint("it may refuse such a set-up", "refusals", "allowed"));
    return hints;
  }
  Names remarks(const Trial& trial) const override { return sampler::count_remainder(trial); }

  int64_t default_cases(const Scope& scope) const override {
    return sampler::affordable_cases(scope.pinned("size", 1), scope);
  }
};

}  // namespace

const Kind& sampler_kind() {
  static const SamplerKind kind;
  return kind;
}

}  // namespace rankcheck::properties
