#include <fmt/format.h>
#include <rankcheck/properties/script/probes.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

// The first step after which a weight was seen not to be finite.
struct Divergence {
  std::optional<Settled> step;
  int rank = 0;

  explicit Divergence(History& history) {
    history.keep<Courses>();
    history.on<Settled>([this](int own, const Settled& each) {
      if (each.not_finite.empty() ||
          (step && std::tie(step->number, rank) <= std::tie(each.number, own)))
        return;
      step = {.number = each.number, .where = each.where, .not_finite = each.not_finite};
      rank = own;
    });
  }
};

Inquiry inquire_finite(const Trial& trial) {
  const History& history = history_of(trial);
  const auto& several = history.get<Divergence>();
  if (!several.step) {
    if (std::ranges::any_of(Courses::in(history), &Course::has_trained)) return {Outcome::holds()};
    return {lack_of_training(history).value_or(Outcome())};
  }
  const std::string words =
      fmt::format("{} is NaN or infinite on rank {} after step {}, at {}", several.step->not_finite,
                  several.rank, several.step->number, several.step->where);
  const Run* alone = history.c.world == 1 ? trial.last(Role::kCase) : run_of(trial, kOnOneProcess);
  if (alone == nullptr && can_run_alone(trial.scope)) return {Outcome::skipped(), kOnOneProcess};
  if (alone != nullptr && History::of(*alone).get<Divergence>().step) {
    return {{Outcome::kWarns,
             fmt::format("The weights become NaN or infinite at {}, and do so on one process too, "
                         "so the ranks are not to blame. No later step was checked.",
                         several.step->where)}};
  }
  const int64_t steps = alone != nullptr ? History::of(*alone).steps(0) : 0;
  return {Outcome::broken(fmt::format(
      "{}\n{}\nUsually something is divided by a count that is 0 in one rank's part of the batch, "
      "or a sum over ranks overflows.\n{}",
      words,
      alone == nullptr || (alone->culprit && steps == 0)
          ? "The script does not run on one process, so that could not be compared."
          : fmt::format("On one process all weights are still finite after {}.",
                        counted(steps, "step")),
      trial.scope.contract.hint("that is expected", "unchecked", "finite")))};
}

}  // namespace

ScriptProperty finite() {
  return inquiring<inquire_finite>(
      {"finite",
       "No weight becomes NaN or infinite, unless it does on one process too.",
       {"steps"}},
      [](History& history) { history.keep<Divergence>(); });
}

}  // namespace rankcheck::properties::script
