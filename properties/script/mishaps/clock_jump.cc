#include <fmt/format.h>
#include <rankcheck/properties/script/mishaps/mishap.h>

namespace rankcheck::properties::script {
namespace {

constexpr size_t kMostClockSteps = 3;

// The ranks disagree for one step, so that must be one in which a clock is read. Each line that
// reads one does so first in some step, such as the last of an epoch.
std::vector<Aim> aim_clock(const Profile& profile, const std::vector<Strike>& /*earlier*/,
                           bool more) {
  std::set<std::pair<bool, int64_t>> reads;  // the user's own first
  for (int64_t rank = 0; rank < profile.c.world; ++rank) {
    for (const ClockRead& read : profile.ranks[rank].clocks)
      reads.emplace(!read.is_users, profile.step_with_pass(rank, read.passes));
  }
  std::vector<Aim> aims;
  for (const auto& [is_librarys, step] : reads) {
    // The others' clocks jump in the next step, so there must be one.
    const bool is_new =
        step < profile.last_step() && std::ranges::count(aims, step, &Aim::step) == 0;
    if (is_new && (more || aims.size() < (is_librarys ? 2 : kMostClockSteps)))
      aims.push_back({step});
  }
  return aims;
}

}  // namespace

Mishap clock_jump() {
  return {.name = "clock",
          .aims = aim_clock,
          .strike = [](const ScriptCase& c,
                       const Profile& profile) { return in_turn("clock", c, profile, 1); },
          .story =
              [](const ScriptCase& c, const Profile&, const Habits&) {
                return fmt::format(
                    "at step {} rank {}'s clock jumped a day, one step before the others'", c.step,
                    c.rank);
              },
          .advice =
              "A timer runs out on one rank first. Usually mended by broadcasting what rank 0's "
              "clock says, or by counting steps."};
}

}  // namespace rankcheck::properties::script
