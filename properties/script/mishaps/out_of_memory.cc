#include <fmt/format.h>
#include <rankcheck/properties/script/mishaps/mishap.h>

namespace rankcheck::properties::script {

Mishap out_of_memory() {
  return {
      .name = "out-of-memory",
      // Where ranks communicate within a forward pass, no handler could keep them in step.
      .aims =
          [](const Profile& profile, const std::vector<Strike>&, bool) {
            return std::ranges::any_of(profile.ranks, &Habits::Rank::catches) && !profile.is_mixed
                       ? std::vector<Aim>{{usual_step(profile)}}
                       : std::vector<Aim>();
          },
      .strike =
          [](const ScriptCase& c, const Profile& profile) {
            return profile.is_mixed ? Interventions() : in_batch("out_of_memory", c, profile);
          },
      .story =
          [](const ScriptCase& c, const Profile&, const Habits&) {
            return fmt::format("at step {} rank {}'s forward ran out of memory", c.step, c.rank);
          },
      .advice =
          "Usually mended by an all_reduce of whether the forward has failed, before the backward, "
          "so that all ranks skip the batch; or by letting the error end the job."};
}

}  // namespace rankcheck::properties::script
