#include <fmt/format.h>
#include <rankcheck/harness/process/activity.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/harness/ranks/watchdog.h>

#include <numeric>

namespace rankcheck::harness {
namespace {

class Deadline : public Watchdog {
 public:
  Deadline(Pool& pool, Run& run, int64_t groups_at_once)
      : pool_(pool), run_(run), groups_at_once_(groups_at_once), deadline_(after(run.timeout)) {}

  void note(Sign sign, size_t /*rank*/) override {
    if (sign == kRound) least_ = after(kLastRoundSeconds);
    if (sign == kFails && !pool_.is_simulated()) deadline_ = least_ = Clock::now();
  }

  bool must_end(bool is_quiet) override {
    if (is_copying()) deadline_ = std::max(deadline_, after(run_.timeout));
    return stop_memory_hog() || (is_quiet && Clock::now() >= std::max(deadline_, least_));
  }

  bool is_too_late() const override { return Clock::now() >= deadline_; }

 private:
  // A rank that was answered just before the deadline does not hang.
  static constexpr double kLastRoundSeconds = 0.25;

  bool stop_memory_hog() {
    const int64_t limit = memory_limit(std::ssize(run_.ranks), groups_at_once_);
    Ints grown(pool_.size());
    // A worker's private memory is slow to measure, and its resident memory is a bound on that.
    for (const auto measure : {resident_bytes, private_bytes}) {
      for (size_t rank = 0; rank < pool_.size(); ++rank) {
        grown[rank] = pool_.growth(rank);
        for (const pid_t worker : descendants(pool_.pid(rank))) grown[rank] += measure(worker);
      }
      if (std::reduce(grown.begin(), grown.end()) <= limit) return false;
    }
    const auto hog = static_cast<int>(std::ranges::max_element(grown) - grown.begin());
    RankRecord& record = run_.ranks[hog];
    pool_.reap(hog, record);
    record.error = "out of memory";
    record.detail = fmt::format("the ranks took more than their limit of {} MiB", limit >> 20);
    run_.culprit = hog;
    return run_.out_of_memory = true;
  }

  Pool& pool_;
  Run& run_;
  int64_t groups_at_once_;
  Clock::time_point deadline_;
  Clock::time_point least_ = after(kLastRoundSeconds);
};

class Idleness : public Watchdog {
 public:
  Idleness(Pool& pool, Run& run, Holds& holds) : pool_(pool), run_(run), holds_(holds) {}

  void note(Sign sign, size_t rank) override {
    if (sign == kPolls || sign == kWaits) polling_.insert(rank);
    if (sign == kPolls || sign == kHeld) is_polled_for_ = sign == kPolls;
    if (sign == kProgress || sign == kHeld || sign == kEnds) progressed_ = Clock::now();
    if (sign == kEnds) weigh();
    if (sign == kFails && !failed_) failed_ = Clock::now();
  }

  bool must_end(bool /*is_quiet*/) override {
    pool_.enclosure()->require_nothing_forbidden();
    weigh();
    if (is_any_working()) progressed_ = Clock::now();
    const double idle = seconds_since(progressed_);
    if (holds_.held_rank()) {
      const double patience = is_polled_for_         ? kPolledSeconds
                              : pool_.is_simulated() ? run_.timeout / 2
                                                     : kRealHoldSeconds;
      if (idle > patience) {
        holds_.let_one_go();
        progressed_ = Clock::now();
      }
      return false;
    }
    const double wind_down = pool_.is_simulated() ? kWindDownSeconds : kRealWindDownSeconds;
    return run_.out_of_memory || idle > run_.timeout ||
           ((failed_ || run_.was_cut) && idle > wind_down) ||
           (failed_ && seconds_since(*failed_) > run_.timeout);
  }

 private:
  // How long the others may be idle once a rank has failed or reached its last step.
  static constexpr double kWindDownSeconds = 3;
  static constexpr double kRealWindDownSeconds = 0.7;
  // How long they may poll for a rank that is held back, or on Gloo be idle at all.
  static constexpr double kPolledSeconds = 0.3;
  static constexpr double kRealHoldSeconds = 1;

  bool is_any_working() {
    const std::set<size_t> polling = std::exchange(polling_, {});
    bool any = pool_.are_others_working() || pool_.is_starting() || is_copying();
    for (size_t rank = 0; rank < pool_.size(); ++rank) {
      const Ending ending = run_.ranks[rank].ending;
      if ((ending != Ending::kHung && ending != Ending::kWaiting) || !pool_.has(rank)) continue;
      const pid_t pid = pool_.pid(rank);
      Activity& activity =
          activities_.try_emplace(pid, pid, pool_.host(rank).tracer()).first->second;
      any |= activity.is_working() && !polling.contains(rank) && holds_.held_rank() != rank;
    }
    return any;
  }

  void weigh() {
    int64_t total = 0;
    for (size_t rank = 0; rank < pool_.size(); ++rank) {
      run_.peak_bytes = std::max(run_.peak_bytes, pool_.peak_growth(rank));
      total += pool_.growth(rank);
    }
    run_.out_of_memory = run_.out_of_memory || total > memory_limit_;
  }

  Pool& pool_;
  Run& run_;
  Holds& holds_;
  int64_t memory_limit_ = launch_memory_limit();
  std::map<pid_t, Activity> activities_;
  std::set<size_t> polling_;  // since the last look
  bool is_polled_for_ = false;
  Clock::time_point progressed_ = Clock::now();
  std::optional<Clock::time_point> failed_;
};

}  // namespace

std::unique_ptr<Watchdog> watch_deadline(Pool& pool, Run& run, int64_t groups_at_once) {
  return std::make_unique<Deadline>(pool, run, groups_at_once);
}

std::unique_ptr<Watchdog> watch_idleness(Pool& pool, Run& run, Holds& holds) {
  return std::make_unique<Idleness>(pool, run, holds);
}

}  // namespace rankcheck::harness
