#include <fmt/format.h>
#include <rankcheck/properties/script/mishaps/mishap.h>

#include <csignal>

namespace rankcheck::properties::script {
namespace {

constexpr int64_t kMostSignals = 2;

Ints signals_of(const Profile& profile) {
  Ints all;
  for (const Habits::Rank& rank : profile.ranks) {
    std::ranges::copy_if(rank.signals, std::back_inserter(all),
                         [&](int64_t each) { return std::ranges::count(all, each) == 0; });
  }
  return all;
}

// A flag that the handler sets may be looked at only as an epoch ends.
std::vector<Aim> aim_signal(const Profile& profile, const std::vector<Strike>& /*earlier*/,
                            bool more) {
  const int64_t count = std::ssize(signals_of(profile));
  std::vector<Aim> aims;
  for (int64_t way = 0; way < (more ? count : std::min(count, kMostSignals)); ++way)
    aims.push_back({usual_step(profile), way});
  for (const auto& [site, loader] : profile.ranks[0].loaders) {
    const int64_t step = profile.step_with_pass(0, loader.batches);
    if (count > 0 && loader.trains && step < profile.last_step()) aims.push_back({step});
  }
  return aims;
}

template <int64_t kLag>
Interventions send_signal(const ScriptCase& c, const Profile& profile) {
  const Ints signals = signals_of(profile);
  if (c.way >= std::ssize(signals)) return {};
  return in_turn("signal", c, profile, kLag, {{"signal", signals[c.way]}});
}

std::string tell_of_signal(const ScriptCase& c, const Profile& profile, const Habits& /*struck*/) {
  static const std::map<int64_t, const char*> names = {{SIGTERM, "SIGTERM"},
                                                       {SIGUSR1, "SIGUSR1"},
                                                       {SIGUSR2, "SIGUSR2"},
                                                       {SIGINT, "SIGINT"},
                                                       {SIGHUP, "SIGHUP"}};
  return fmt::format("at step {} rank {} got {}, one step before the others", c.step, c.rank,
                     names.at(signals_of(profile).at(c.way)));
}

}  // namespace

Mishap late_signal() {
  return {
      .name = "signal",
      .aims = aim_signal,
      .strike = send_signal<1>,
      .story = tell_of_signal,
      .advice =
          "Usually mended by a handler that only sets a flag, and an all_reduce of that flag in "
          "each step, so that all ranks stop at one.",
      .strike_at_once = send_signal<0>};
}

}  // namespace rankcheck::properties::script
