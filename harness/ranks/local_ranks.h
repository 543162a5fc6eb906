// Internal. Ranks on this machine that do tasks. Their processes are kept between jobs, in a pool
// for each backend and world size.
#pragma once

#include <rankcheck/harness/ranks/background.h>
#include <rankcheck/harness/ranks/ranks.h>

#include <list>
#include <map>

namespace rankcheck::harness {

class LocalRanks : public Ranks {
 public:
  // Starts to load the subject.
  LocalRanks(Subject subject, double timeout, std::shared_ptr<SpareHosts> spares = nullptr);

  std::string subject_name() const override { return subject_.name; }
  const Json& description() override { return host(1).description(); }
  int64_t world_limit(Mode mode) const override;
  Run run(const Job& job, Mode mode, const RunOptions& options) override;
  void start(const std::vector<Ahead>& jobs, const RunOptions& options) override;
  void wait() override;
  void renew() override;
  void retire(size_t world) override;
  double starting_seconds() const override { return starting_seconds_; }
  Names side_effects() override;

  const Subject& subject() const { return subject_; }
  void start_hosts(size_t most);
  Host& host(int64_t hash_seed);

 private:
  // Jobs of one sort can share a pool.
  struct Sort {
    std::string backend;
    Ints hash_seeds;
    bool apart;

    Sort(const Job& job, Mode mode, const RunOptions& options);
    bool operator==(const Sort&) const = default;
  };
  struct Kept {
    Sort sort;
    int64_t copy;
    std::unique_ptr<Pool> pool;
  };

  Kept take_pool(const Sort& sort, int64_t copy);
  std::unique_ptr<Pool> make_pool(const Sort& sort);
  void provide(const Json& needs, const Sort& sort);

  Subject subject_;
  double load_timeout_;
  std::shared_ptr<SpareHosts> spares_;
  double starting_seconds_ = 0;
  std::unique_ptr<Containment> containment_;
  std::map<int64_t, std::unique_ptr<Host>> hosts_;
  std::list<Kept> pools_;  // the last used comes first
  std::list<Kept> busy_;   // in the background
  std::optional<Background> background_;
};

}  // namespace rankcheck::harness
