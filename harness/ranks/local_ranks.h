// Internal. Ranks on this machine. Their processes are kept between jobs, in a pool for each
// backend and world size.
#pragma once

#include <rankcheck/harness/ranks/pool.h>
#include <rankcheck/harness/ranks/ranks.h>

#include <list>
#include <map>

namespace rankcheck::harness {

class LocalRanks : public Ranks {
 public:
  // Starts to load the subject. The longer a case may take, the longer may that.
  LocalRanks(Subject subject, double timeout, std::shared_ptr<SpareHosts> spares = nullptr);

  std::string subject_name() const override { return subject_.name; }
  const Json& description() override { return host(1).description(); }
  int64_t world_limit(Mode mode) const override;
  Run run(const Job& job, Mode mode, const RunOptions& options) override;
  void retire(size_t world) override;
  double starting_seconds() const override { return starting_seconds_; }

  const Subject& subject() const { return subject_; }
  Host& host(int64_t hash_seed);

 private:
  struct Kept {
    std::string backend;
    Ints hash_seeds;
    bool apart;
    std::unique_ptr<Pool> pool;
  };

  Run launch(const Job& job, Mode mode, const RunOptions& options);
  std::unique_ptr<Pool> start(const std::string& backend, const Ints& hash_seeds);

  Subject subject_;
  double load_timeout_;
  std::shared_ptr<SpareHosts> spares_;
  double starting_seconds_ = 0;
  std::map<int64_t, std::unique_ptr<Host>> hosts_;
  std::list<Kept> pools_;  // the last used comes first
};

}  // namespace rankcheck::harness
