#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/script/properties.h>
#include <rankcheck/properties/script/record.h>
#include <rankcheck/properties/script/space.h>
#include <rankcheck/properties/script/witness.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

// Each hash seed needs an interpreter of its own, which must import torch.
constexpr int64_t kHashSeeds = 4;

class ScriptKind : public Kind {
 public:
  std::string name() const override { return "script"; }
  std::string summary() const override {
    return "train.py or package.module: a whole script, as torchrun would start it";
  }
  std::string driver() const override { return "script"; }
  bool runs_scripts() const override { return true; }
  std::vector<ContractKey> contract_keys() const override {
    return {{"replicas",
             {"wrapped", "all", "none"},
             "which parameters must agree: those of DDP and DTensors, every optimizer's, or none"},
            {"data", {"sharded", "any"}, "whether replicas must train on different batches"},
            {"files",
             {"shared", "per-node", "unchecked"},
             "whether the nodes share a file system; unchecked leaves out files-ordered"}};
  }
  std::vector<PropertyInfo> properties() const override { return script_properties(); }

  std::any terms(const Scope& scope) const override {
    const Contract& contract = scope.contract;
    return ScriptTerms{contract.choice<ScriptTerms::Replicas>("replicas"),
                       contract["data"] == "sharded", contract.choice<ScriptTerms::Files>("files")};
  }
  Space space(const Scope& scope) const override { return script_space(scope); }
  std::vector<Json> first_cases(const Scope& scope, Draw& draw) const override {
    return first_script_cases(scope, draw);
  }
  int64_t default_cases(const Scope& scope) const override {
    Draw plainest;
    return std::ssize(first_script_cases(scope, plainest));
  }

  Case read(const Json& data) const override { return Case::of(ScriptCase::read(data)); }
  std::string describe(const Case& c) const override { return c.as<ScriptCase>().describe(); }

  std::vector<Job> jobs(const Case& any, const Scope& scope) const override {
    const auto& c = any.as<ScriptCase>();
    const auto& terms = scope.as<ScriptTerms>();
    std::vector<Job> jobs(std::max<size_t>(1, c.held.size()));
    for (size_t run = 0; run < jobs.size(); ++run) {
      Job& job = jobs[run];
      job.rng_seed = c.rng_seed;
      job.tasks.assign(c.world, {{"points", Json::array()}});
      for (int64_t rank = 0; rank < c.world; ++rank)
        job.hash_seeds.push_back(c.hash_seed + rank % kHashSeeds);
      for (size_t use = 0; use < c.held.size(); ++use) {
        Json point = c.held[use].write();
        point["is_last"] = use == run;
        job.tasks[c.held[use].rank]["points"].push_back(std::move(point));
      }
      job.launch = {c.nodes, terms.files != ScriptTerms::kPerNode, [c, terms](Mode mode) {
                      return std::make_shared<ScriptRecord>(c, terms, mode);
                    }};
    }
    return jobs;
  }

  std::vector<Outcome> judge(const Trial& trial) const override { return judge_script(trial); }
  void reconsider(const Trial& trial, std::vector<Outcome>& outcomes) const override {
    reconsider_script(trial, outcomes);
  }
  std::vector<std::pair<std::string, Json>> follow_ups(const Trial& trial) const override {
    return cases_that_hold(trial);
  }
  Names hints(const Trial& trial) const override { return script_hints(trial); }

  Declarations skipped(const Trial& trial) const override {
    Declarations all;
    const Run& run = trial.observation.back();
    const auto any_rank = [&](const char* key) {
      return std::ranges::any_of(run.ranks,
                                 [&](const RankRecord& rank) { return rank.result.contains(key); });
    };
    if (run.was_cut) {
      all["steps"] = "the rest of the script, after " +
                     counted(trial.scope.described("steps"), "step") + " (--steps)";
    }
    if (any_rank("looked_for_gpu")) all["gpu"] = "what it does when it finds a GPU (--device cuda)";
    if (any_rank("compiled")) all["compile"] = "torch.compile, which ran eagerly";
    return all;
  }
};

}  // namespace

const Kind& script_kind() {
  static const ScriptKind kind;
  return kind;
}

}  // namespace rankcheck::properties
