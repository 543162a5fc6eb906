// Internal. Ranks for tests of the search: a function stands in for the processes.
#pragma once

#include <rankcheck/harness/ranks/ranks.h>

namespace rankcheck::harness {

class FakeRanks : public Ranks {
 public:
  // How a job was asked for.
  struct Asked {
    Job job;
    Mode mode;
    RunOptions options;
  };
  // Changes `run`, in which every rank has returned its own task.
  using Behave = std::function<void(const Asked& asked, Run& run)>;

  explicit FakeRanks(Behave behave, Json description = Json::object())
      : behave_(std::move(behave)), description_(std::move(description)) {}

  std::string subject_name() const override { return "fake"; }
  const Json& description() override { return description_; }
  int64_t world_limit(Mode mode) const override { return mode == Mode::kSim ? 256 : kMaxRealWorld; }
  void retire(size_t /*world*/) override {}
  double starting_seconds() const override { return 0; }

  Run run(const Job& job, Mode mode, const RunOptions& options) override {
    Run run{.timeout = options.timeout};
    for (const Json& task : job.tasks) run.ranks.push_back({Ending::kReturned, task});
    behave_(asked_.emplace_back(Asked{job, mode, options}), run);
    return run;
  }

  const std::vector<Asked>& asked() const { return asked_; }

 private:
  Behave behave_;
  Json description_;
  std::vector<Asked> asked_;
};

}  // namespace rankcheck::harness
