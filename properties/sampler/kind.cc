#include <rankcheck/properties/sampler/kind.h>
#include <rankcheck/properties/sampler/properties.h>
#include <rankcheck/properties/shared/samplers/driver.h>
#include <rankcheck/properties/shared/samplers/recorder.h>

namespace rankcheck::properties {
namespace {

using namespace harness;
using sampler::Case;

class SamplerKind : public Kind {
 public:
  std::string name() const override { return "sampler"; }
  std::string summary() const override {
    return "S(dataset, num_replicas, rank, ...): yields a rank's share of the indices, or batches "
           "of them";
  }
  std::string driver() const override { return "sampler"; }

  std::vector<ContractKey> contract_keys() const override {
    return {{"remainder",
             {"pad", "drop", "exact", "replacement"},
             "what the world doesn't divide is: drawn again; left out; dealt unequally; or any "
             "sample may repeat or be missed",
             {"pad", "drop"},
             {"disjoint", "coverage"}},
            {"size", {"any", "at-least-world"}, "the dataset sizes it takes"},
            {"order",
             {"any", "python", "torch"},
             "whose shuffle by seed + epoch it follows, bit for bit"}};
  }

  std::vector<PropertyInfo> properties() const override { return sampler::list_properties(); }

  Json read(const Json& data) const override { return Case::read(data).write(); }
  std::string outside(const Json& data, const Scope& scope) const override {
    return sampler::outside(data, scope);
  }
  std::vector<Json> small_cases(const Scope& scope) const override {
    return sampler::small_cases(scope);
  }
  Json random_case(Draw& draw, const Scope& scope) const override {
    return sampler::random_case(draw, scope);
  }
  std::vector<Json> shrinks(const Json& data) const override { return sampler::shrinks(data); }
  std::vector<Json> probes(const Scope& scope) const override { return sampler::probes(scope); }

  std::vector<Job> jobs(const Json& data, const Scope& scope) const override {
    const Case c = Case::read(data);
    Json task = {{"size", c.size},
                 {"options", {{"shuffle", c.shuffle}, {"drop_last", c.drop_last}}}};
    if (c.batch_size) task["options"]["batch_size"] = *c.batch_size;
    const int64_t share = c.size / c.plan.world + c.batch_size.value_or(1);
    std::vector<Job> jobs = sampler::plan_jobs(c.plan, task, c.size, share, scope);
    // A few cases also try a rank beyond the world. They do so with no group, where nothing can
    // wait for that rank.
    if (scope.takes("rank") && scope.takes("world") && c.plan.world == 2 && c.size == 4) {
      jobs.push_back(sampler::refusal_job(c.plan, task, c.plan.world));
      jobs.back().grouped = false;
    }
    return jobs;
  }
  std::vector<Outcome> judge(const Trial& trial) const override { return sampler::judge(trial); }

  const Recorder* recorder() const override { return &sampler_recorder(); }

  MakeProgramDriver program_driver() const override { return sampler_program; }

  std::string describe(const Json& data) const override { return Case::read(data).describe(); }

  std::vector<Trait> traits(const Json& data, const Scope& scope) const override {
    const Case c = Case::read(data);
    std::vector<Trait> traits;
    if (c.size < c.plan.world) {
      traits.push_back(
          {"fewer samples than ranks",
           "If there are never fewer samples than ranks, say so: --contract size=at-least-world"});
    }
    if (c.size % c.step() != 0) traits.push_back({"a remainder"});
    if (c.drop_last && scope.takes("drop_last")) traits.push_back({"drop_last"});
    if (c.batch_size > 1 && scope.takes("batch_size")) traits.push_back({"batches"});
    return traits;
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
