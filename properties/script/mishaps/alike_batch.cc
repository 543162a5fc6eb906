#include <fmt/format.h>
#include <rankcheck/properties/script/mishaps/mishap.h>

namespace rankcheck::properties::script {
namespace {

// Its first way is one sample over and over, and the others are the worker's traits in their order.
constexpr int64_t kOneSample = 0;
constexpr int64_t kFirstTraits = 2;
constexpr int64_t kTraitsForUnreachedLines = 4;
constexpr int64_t kMostTraits = 32;

const Habits::Loader* training_loader(const Profile& profile, int64_t rank) {
  const auto& loaders = profile.ranks[rank].loaders;
  const auto found = std::ranges::find_if(loaders, [](const auto& each) {
    return each.second.trains && each.second.indices.size() > 1;
  });
  return found == loaders.end() ? nullptr : &found->second;
}

// The lines that have run guide it. More traits are tried while some line is left, and two more for
// each that has reached a new one.
std::vector<Aim> aim_traits(const Profile& profile, const std::vector<Strike>& earlier, bool more) {
  const Habits::Loader* loader = training_loader(profile, profile.c.world - 1);
  if (loader == nullptr || !profile.has_several_batches()) return {};
  int64_t found = earlier.empty() ? 1 : 0;
  int64_t wanted = profile.has_unreached_lines ? kTraitsForUnreachedLines : kFirstTraits;
  for (const Strike& each : earlier) {
    found = std::max(found, each.traits);
    wanted += each.has_new_lines ? 2 : 0;
  }
  const bool branches =
      profile.mentions(R"(\b(if|for)\b.*\.(any|all|sum|numel|unique|nonzero)\(|\bif\b.*len\()");
  const int64_t traits =
      loader->may_have_labels || more ? std::min({found, more ? found : wanted, kMostTraits}) : 0;
  std::vector<Aim> aims;
  for (int64_t trait = 0; trait < traits; ++trait) aims.push_back({usual_step(profile), trait + 1});
  // A model may route its samples by their values, and not by any label.
  if (more || branches) aims.push_back({usual_step(profile), kOneSample});
  return aims;
}

Json point_in(const ScriptCase& c, const Profile& profile, int64_t rank, const Json& trait) {
  const Habits::Loader* loader = training_loader(profile, rank);
  return {{"site", loader != nullptr ? loader->site : ""},
          {"batch", profile.passes_before(rank, c.step + 1) - 1},
          {"trait", trait}};
}

// The other ranks only tell of their batches.
Interventions choose_batch(const ScriptCase& c, const Profile& profile) {
  const Ints struck = profile.sharing(c.rank);
  Interventions all;
  for (int64_t rank = 0; rank < c.world && training_loader(profile, c.rank) != nullptr; ++rank) {
    const Json trait = std::ranges::count(struck, rank) > 0 ? Json(c.way - 1) : Json();
    all.push_back({"alike_batch", rank, point_in(c, profile, rank, trait)});
  }
  return all;
}

Interventions join_batches(const ScriptCase& c, const Profile& profile, const Habits& struck) {
  // No real batch is one sample over and over, so only the calls that it leads to count.
  if (c.way == kOneSample) return {};
  Json point = point_in(c, profile, c.rank, nullptr);
  for (int64_t rank = 0; rank < c.world; ++rank) {
    const std::optional<BatchChosen>& chosen = struck.ranks[rank].chosen;
    for (const int64_t index : chosen&& profile.sharing(rank)[0] == rank ? chosen->indices : Ints())
      point["indices"].push_back(index);
  }
  return {{"alike_batch", 0, point}};
}

std::string tell_of_batch(const ScriptCase& c, const Profile& /*profile*/, const Habits& struck) {
  const std::string trait = struck.ranks[c.rank].chosen.value_or(BatchChosen()).trait;
  return fmt::format("at step {} rank {}'s batch had {}{}", c.step, c.rank,
                     c.way == kOneSample ? "" : "only samples where ", harness::excerpt(trait, 80));
}

}  // namespace

Mishap alike_batch() {
  return {
      .name = "alike-batch",
      .aims = aim_traits,
      .strike = choose_batch,
      .story = tell_of_batch,
      .advice =
          "Usually mended by using every weight and making every collective whatever the batch "
          "holds, as with a term that is multiplied by 0 or find_unused_parameters=True; and by "
          "dividing by a count over all ranks.",
      .strike_alone = join_batches};
}

}  // namespace rankcheck::properties::script
