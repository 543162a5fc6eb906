#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/properties/script/mishaps/aims.h>
#include <rankcheck/properties/script/parts.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;
using Cases = std::vector<ScriptCase>;

// Most sizes are divided by 2, 3 and 4, and few by this.
constexpr int64_t kOddWorld = 7;
constexpr int64_t kMostFurtherSteps = 12;

std::vector<Strike> strikes_of(const Learnt& learnt, int64_t event) {
  std::vector<Strike> own;
  for (const auto& each : learnt.strikes) {
    if (each->c.event == event && each->c.also == 0) own.push_back(*each);
  }
  return own;
}

// Rank 0 is the one that a script most likely has in mind, so the last is struck.
Cases cases_for(const Learnt& learnt, const Profile& profile, int64_t event, bool more) {
  const std::vector<Strike> earlier = strikes_of(learnt, event);
  if (std::ranges::any_of(earlier, &Strike::has_failed) || profile.c.world < 2) return {};
  const Mishap& own = mishap(event);
  Cases cases;
  for (const Aim& aim : own.has_moment&& profile.last_step() == 0
                            ? std::vector<Aim>()
                            : own.aims(profile, earlier, more)) {
    ScriptCase& c = cases.emplace_back(profile.c);
    std::tie(c.event, c.step, c.way) = std::tie(event, aim.step, aim.way);
    c.rank = own.has_moment ? c.world - 1 : 0;
  }
  return cases;
}

// On the first layout on which it has any aim.
Cases first_cases_for(const Learnt& learnt, int64_t event) {
  for (const auto& profile : learnt.profiles) {
    if (Cases cases = cases_for(learnt, *profile, event, false); !cases.empty()) return cases;
  }
  return {};
}

// Whether a search would try the odd number of ranks, if they fit.
bool wants_odd_world(const Scope& scope) {
  return !scope.fixed.contains("world") && scope.pinned("nodes", 1) == 1 && set_ranks(scope) == 0 &&
         scope.max_world >= kOddWorld && !Learnt::in(scope).profiles.empty() &&
         scope.fixed.value("event", Json("none")) == "none";
}

bool fits_odd_world(const Learnt& learnt) {
  return learnt.profiles.at(0)->peak_bytes * kOddWorld < launch_memory_limit();
}

// Other ranks, and steps that are spread over the run, for each event in turn. Then pairs.
Cases further_cases(const Learnt& learnt, const Profile& profile) {
  Cases usual;
  for (int64_t event = 1; event < std::ssize(event_names()); ++event)
    std::ranges::move(cases_for(learnt, profile, event, true), std::back_inserter(usual));
  Cases all = usual;
  const int64_t steps = std::min(profile.last_step(), kMostFurtherSteps);
  for (int64_t turn = 0; turn <= steps; ++turn) {
    int64_t last_event = 0;
    for (ScriptCase c : usual) {
      if (!mishap(c.event).has_moment || std::exchange(last_event, c.event) == c.event) continue;
      c.rank = turn % c.world;
      if (turn > 0) c.step = profile.last_step() - (turn - 1) * profile.last_step() / steps;
      all.push_back(c);
    }
  }
  for (ScriptCase c : usual) {
    for (const ScriptCase& other : usual) {
      c.also = other.event;
      if (other.event < c.event && mishap(other.event).has_moment) all.push_back(c);
    }
  }
  return all;
}

}  // namespace

std::vector<Json> aimed_cases(const Scope& scope, bool more) {
  const Learnt& learnt = Learnt::in(scope);
  Cases cases;
  for (int64_t event = 1; event < std::ssize(event_names()); ++event)
    std::ranges::move(first_cases_for(learnt, event), std::back_inserter(cases));
  if (wants_odd_world(scope) && fits_odd_world(learnt))
    cases.push_back(
        {.world = kOddWorld, .rng_seed = learnt.profiles[0]->c.rng_seed, .is_lenient = true});
  for (size_t index = 0; more && index < std::min<size_t>(learnt.profiles.size(), 3); ++index)
    std::ranges::move(further_cases(learnt, *learnt.profiles[index]), std::back_inserter(cases));
  std::vector<Json> written;
  std::ranges::transform(cases, std::back_inserter(written), &ScriptCase::write);
  return written;
}

void account_for_events(const Scope& scope, Conclusion& conclusion) {
  const Learnt& learnt = Learnt::in(scope);
  if (learnt.profiles.empty()) return;
  Names fired;
  Names unaimed;
  for (int64_t event = 1; event < std::ssize(event_names()); ++event) {
    const Mishap& own = mishap(event);
    const std::vector<Strike> strikes = strikes_of(learnt, event);
    if (std::ranges::any_of(strikes, &Strike::has_fired)) {
      fired.push_back(own.name);
    } else if (scope.fixed.value("event", Json(own.name)) == own.name &&
               !contains(scope.contract.list("never"), own.name) &&
               (!strikes.empty() || first_cases_for(learnt, event).empty())) {
      unaimed.push_back(own.name);
    }
  }
  if (!unaimed.empty())
    conclusion.needless.push_back(fmt::format("event={} (no opening)", fmt::join(unaimed, ",")));
  for (const auto& strike : learnt.strikes) {
    if (!strike->trouble.empty() && !contains(conclusion.untried, strike->trouble))
      conclusion.untried.push_back(strike->trouble);
  }
  if (wants_odd_world(scope) && !fits_odd_world(learnt))
    conclusion.untried.push_back(fmt::format("{} ranks, which would not fit in memory", kOddWorld));
  if (conclusion.saw.is_null()) return;
  conclusion.saw["events"] = fired;
  if (!fired.empty())
    conclusion.saw_in_words +=
        fmt::format("; the event{} {}", fired.size() > 1 ? "s" : "", fmt::join(fired, ", "));
}

}  // namespace rankcheck::properties::script
