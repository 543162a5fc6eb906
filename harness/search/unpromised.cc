#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/unpromised.h>

namespace rankcheck::harness {

bool UnpromisedUses::excuses_size(const CaseResult& result, Cases& cases) {
  if (result.outcomes[0].state != Outcome::kBroken) return false;
  const Run& run = result.shown();
  const bool is_excused = result.timed_out() || run.out_of_memory ||
                          (run.culprit && run.ranks[*run.culprit].deliberate) ||
                          (result.jobs.size() > 1 && std::ssize(run.ranks) < result.c.world);
  for (const Field& field : runner_.space().fields) {
    const int64_t size = field.get(result.c.typed);
    const bool is_named = field.range.budget > 0 && size > field.range.high &&
                          std::ranges::count(field.range.large, size) == 0;
    if (!is_excused || !is_named || runner_.scope().fixed.contains(field.name)) continue;
    // Its two neighbours would take as long.
    cases.retire_sizes_from(result.timed_out() || run.out_of_memory ? size - 2 : size);
    if (size < std::exchange(too_large_, std::min(too_large_, size))) {
      warnings_.push_back(fmt::format(
          "At {0}={1}, which is next to a number in its source, it breaks {2}\nNothing larger was "
          "tried. If it must take that size, --fix {0}={1} makes this a failure.",
          field.name, size, in_brief(result, runner_.kind())));
    }
    return true;
  }
  return false;
}

// A mismatch is a proof, and Gloo cannot show what NCCL refuses. For anything else, real processes
// have the last word.
bool UnpromisedUses::is_sims_own(const CaseResult& failing) {
  if (failing.mode != Mode::kSim || options_.modes == Modes::kSim || failing.timed_out() ||
      failing.breakdown == Breakdown::kMismatch || !failing.shown().nccl_refusal.empty() ||
      failing.c.world > runner_.ranks().world_limit(Mode::kReal)) {
    return false;
  }
  return !runner_.run(failing.c, Mode::kReal, {.timeout = options_.timeout, .apart = true})
              .failure();
}

CaseResult UnpromisedUses::weigh(CaseResult result, Cases* cases, bool has_failed) {
  const Space& space = runner_.space();
  const bool is_unknown =
      std::ranges::count(result.outcomes, Outcome::kUnknown, &Outcome::state) > 0;
  if (!result.failure() && !is_unknown) return result;
  std::vector<Value> levels = space.unpromised(result.c.typed);
  if (levels.empty()) return result;
  // A level that the user has pinned is in no doubt.
  const auto plainer = runner_.admit(space.write(space.without_unpromised(result.c.typed)));
  if (!plainer || !space.unpromised(plainer->typed).empty()) return result;

  // The failure may have left the subject's state half changed, which could fail a sound subject
  // later. New processes for each of a faulty one's many failures would only cost time.
  const bool fresh = result.failure() && !result.jobs[0].apart && !has_failed;
  CaseResult plain =
      runner_.run(*plainer, result.mode, {.timeout = options_.timeout, .fresh = fresh});
  const auto is_retired = [&](Value each) { return retired_.contains(each); };
  if (plain.failure() || !result.failure() || std::ranges::any_of(levels, is_retired)) return plain;

  // One that needs earlier cases says nothing sure of its levels.
  const auto repeated = [&](const Case& c, bool apart) {
    return runner_.run(c, result.mode,
                       {.timeout = options_.timeout, .fresh = true, .apart = apart});
  };
  CaseResult smallest = result.timed_out() ? result : repeated(result.c, true);
  if (!smallest.failure()) {
    if (!std::exchange(has_unrepeated_, true)) {
      warnings_.push_back(
          fmt::format("Once, {}, it broke {}\ncase: {}\nFresh processes did not repeat that.",
                      space.level(levels[0]).only, in_brief(result, runner_.kind()),
                      runner_.kind().describe(result.c)));
    }
    return plain;
  }
  // A warning is not worth many costly runs.
  const bool shrinks = !space.is_costly(smallest.c.typed);
  if (cases != nullptr && shrinks) {
    const CaseResult shrunk =
        shrink(runner_, smallest, {.timeout = options_.timeout, .apart = true});
    const bool is_sure = space.unpromised(shrunk.c.typed).empty();
    CaseResult again = shrunk.timed_out() ? shrunk : repeated(shrunk.c, !is_sure);
    if (again.failure() && is_sure) return again;
    if (again.failure()) smallest = std::move(again);
  }
  levels = space.unpromised(smallest.c.typed);

  Names where;
  std::string hints;
  for (const Value& each : levels) {
    retired_.insert(each);
    if (cases != nullptr) cases->retire(each);
    where.push_back(space.level(each).only);
    if (!space.level(each).hint.empty()) hints += "\n" + space.level(each).hint;
  }
  if (!is_sims_own(smallest)) {
    warnings_.push_back(fmt::format("Only {}, it breaks {}\n{}case: {}{}",
                                    fmt::join(where, " and "), in_brief(smallest, runner_.kind()),
                                    shrinks ? "smallest " : "", runner_.kind().describe(smallest.c),
                                    hints));
  }
  return plain;
}

}  // namespace rankcheck::harness
