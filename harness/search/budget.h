// Internal. Shares a check's time among the runs of a program.
//
// A run may take half of what is left, and is then cut at a step. Later runs end at that step too,
// so that what they show can be compared with it, and --steps repeats the check.
#pragma once

#include <rankcheck/harness/model/report.h>
#include <rankcheck/harness/process/peer.h>

namespace rankcheck::harness {

constexpr double kUsualBudgetSeconds = 600;

class Budget {
 public:
  explicit Budget(double seconds) : seconds_(seconds), deadline_(after(seconds)) {}

  Clock::time_point deadline() const { return deadline_; }
  void limit(RunOptions& options) const;
  void note(const Run& run, double seconds);
  // The next runs are to repeat a failure, and so must get as far as any has.
  void protect_repeats() { protected_ = 1.5 * longest_run_; }

  // Whether another run is likely to reach a step.
  bool has_room() const;
  // Whether a run that the deadline has ended was only short of time, and need not have been stuck.
  bool excuses(const Interrupted& interrupted) const;
  void leave_out(std::string what) { left_out_.push_back(std::move(what)); }

  // "because its budget of 30 s was spent"
  std::string why_stopped() const;
  void write(Report& report) const;

 private:
  double left() const { return -seconds_since(deadline_); }

  double seconds_;
  Clock::time_point deadline_;
  std::optional<int64_t> steps_;  // of the first run that was cut
  int64_t fewest_steps_ = INT64_MAX;
  double longest_run_ = 0;
  double longest_pause_ = 0;
  double protected_ = 0;
  int64_t runs_ = 0;
  double cpu_seconds_ = 0;
  Names left_out_;
};

}  // namespace rankcheck::harness
