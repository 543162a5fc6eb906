#include <rankcheck/properties/script/mishaps/mishap.h>

namespace rankcheck::properties::script {

const std::vector<Mishap>& mishaps() {
  static const std::vector<Mishap> all = {nan_output(),  out_of_memory(), clock_jump(),
                                          late_signal(), short_data(),    alike_batch()};
  return all;
}

Interventions in_batch(const char* sort, const ScriptCase& c, const Profile& profile) {
  Interventions all;
  for (const int64_t rank : profile.sharing(c.rank))
    all.push_back({sort, rank, {{"passes", profile.passes_before(rank, c.step + 1) - 1}}});
  return all;
}

Interventions in_turn(const char* sort, const ScriptCase& c, const Profile& profile, int64_t lag,
                      const Json& point) {
  Interventions all;
  for (int64_t rank = 0; rank < c.world; ++rank) {
    all.push_back({sort, rank, point});
    all.back().point["passes"] = profile.passes_before(rank, c.step + (rank == c.rank ? 0 : lag));
  }
  return all;
}

}  // namespace rankcheck::properties::script
