// Internal. The ranks of a whole script, or of a command that starts one. They take only launches.
#pragma once

#include <rankcheck/harness/ranks/ranks.h>
#include <rankcheck/harness/ranks/scripts/site.h>

namespace rankcheck::harness {

class ScriptRanks : public Ranks {
 public:
  ScriptRanks(Subject subject, ScriptSetup setup, double timeout,
              std::shared_ptr<SpareHosts> spares = nullptr);

  std::string subject_name() const override { return site_.name; }
  // If a command starts the ranks, it has their "layout": the "nodes", the "ranks" unless those
  // follow the GPUs, the "later_ranks" of other groups, the "flag" that sets them, and whether one
  // process "can_run_alone". It names the "scheduler" whose variables a script has turned out to
  // need.
  const Json& description() override;
  void end_at(Clock::time_point deadline) override { site_.deadline = deadline; }
  int64_t world_limit(Mode mode) const override {
    return mode == Mode::kReal ? kMaxRealWorld : kMostRanksOfAScript;
  }
  Run run(const Job& job, Mode mode, const RunOptions& options) override;
  void retire(size_t /*world*/) override {}
  double starting_seconds() const override { return 0; }
  Names side_effects() override { return site_.containment.side_effects(); }

 private:
  void learn_layout(const Names& arguments);
  bool provide(const Json& needs, const Launch& launch);

  Site site_;
  double timeout_;
  Json learnt_ = Json::object();
  Json description_;
};

}  // namespace rankcheck::harness
