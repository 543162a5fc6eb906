#include <fmt/format.h>
#include <rankcheck/properties/script/mishaps/mishap.h>

namespace rankcheck::properties::script {

Mishap nan_output() {
  return {
      .name = "nan",
      .aims =
          [](const Profile& profile, const std::vector<Strike>&, bool more) {
            const bool may_notice =
                more || profile.has_framework ||
                profile.mentions(
                    R"(nan|finite|isinf|scaler|\.item\(|float\(|\.tolist\(|\b(if|while|assert|where)\b.*(loss|norm|grad))");
            // Of a pipeline's stages, only the last has the loss.
            return may_notice && (profile.has_several_batches() || profile.has_stages) &&
                           profile.is_finite
                       ? std::vector<Aim>{{usual_step(profile)}}
                       : std::vector<Aim>();
          },
      .strike = [](const ScriptCase& c,
                   const Profile& profile) { return in_batch("nan", c, profile); },
      .story =
          [](const ScriptCase& c, const Profile&, const Habits&) {
            return fmt::format("at step {} rank {}'s output was NaN", c.step, c.rank);
          },
      .advice =
          "Usually mended by an all_reduce of whether the loss is finite, so that all ranks skip "
          "the step or none does."};
}

}  // namespace rankcheck::properties::script
