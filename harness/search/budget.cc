#include <fmt/format.h>
#include <rankcheck/harness/search/budget.h>

namespace rankcheck::harness {

void Budget::limit(RunOptions& options) const {
  options.cut_at = after(std::max(left() / 2, protected_));
  options.steps_in_time = steps_;
}

void Budget::note(const Run& run, double seconds) {
  ++runs_;
  cpu_seconds_ += run.cpu_seconds;
  longest_run_ = std::max(longest_run_, seconds);
  longest_pause_ = std::max(longest_pause_, run.longest_pause);
  if (!run.steps_in_time) return;
  steps_ = steps_.value_or(*run.steps_in_time);
  fewest_steps_ = std::min(fewest_steps_, *run.steps_in_time);
}

bool Budget::has_room() const { return left() > 2 * longest_pause_; }

bool Budget::excuses(const Interrupted& interrupted) const {
  return interrupted.is_out_of_time && interrupted.since_a_step <= 3 * longest_pause_ + 1;
}

std::string Budget::why_stopped() const {
  return fmt::format("because its --budget of {} s was spent", seconds_);
}

void Budget::write(Report& report) const {
  report.runs = runs_;
  report.cpu_seconds = cpu_seconds_;
  report.steps_in_time = steps_;
  Names untried;
  if (steps_) {
    untried.push_back(fmt::format(
        "the rest of the script, after {}{} (--budget; --steps {} repeats this check)",
        counted(*steps_, "step"),
        fewest_steps_ < *steps_ ? fmt::format(", or {} in a later run", fewest_steps_) : "",
        *steps_));
  }
  for (const std::string& what : left_out_) untried.push_back(what + " (--budget)");
  report.untried.insert(report.untried.begin(), untried.begin(), untried.end());
}

}  // namespace rankcheck::harness
