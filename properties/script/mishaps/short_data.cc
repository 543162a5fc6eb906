#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/script/mishaps/mishap.h>

namespace rankcheck::properties::script {
namespace {

enum Length : int64_t { kOneOver, kOneUnder, kWithEmptyRank };

struct Cut {
  LoaderSeen::DataSet whole;
  int64_t length;
  bool is_even;
};

// The outermost data set that all ranks have alike, if they share it out. What a rank has by itself
// the script may have made even already, so cutting that would prove nothing.
std::optional<Cut> cut_of(const Profile& profile, const std::string& site, int64_t way) {
  const Habits::Loader& first = profile.ranks[0].loaders.at(site);
  std::vector<LoaderSeen::DataSet> common = first.data_sets;
  std::set<Ints> shares;
  for (const Habits::Rank& rank : profile.ranks) {
    const auto own = rank.loaders.find(site);
    if (own == rank.loaders.end()) return std::nullopt;
    shares.insert(own->second.indices);
    std::erase_if(common, [&](const auto& each) {
      return std::ranges::count(own->second.data_sets, each) == 0;
    });
  }
  const auto is_in = [&](const char* module) { return common[0].name.starts_with(module); };
  // Without indices of their own, ranks share a stream, or each takes a slice of one batch.
  const int64_t takers = shares.size() > 1 ? std::ssize(shares)
                         : first.trains    ? profile.c.world / std::ssize(profile.sharing(0))
                                           : 1;
  if (common.empty() || is_in("builtins:") || is_in("torch:") || is_in("numpy:") || takers < 2)
    return std::nullopt;
  const int64_t size = common[0].size;
  const int64_t global = first.batch_size * (first.indices.empty() ? takers : std::ssize(shares));
  // The end of the data must come within the steps that are run.
  const int64_t most = first.is_exhausted ? size : std::min(size, (first.batches - 1) * global);
  const int64_t length = way == kOneOver    ? (most - 1) / global * global + 1
                         : way == kOneUnder ? (most + 1) / global * global - 1
                                            : takers - 1;
  if (way > kWithEmptyRank || length >= size || length < (way == kOneOver ? 2 : 1))
    return std::nullopt;
  return Cut{common[0], length, first.is_even};
}

std::vector<Cut> cuts_of(const Profile& profile, int64_t way) {
  std::vector<Cut> cuts;
  for (const auto& [site, loader] : profile.ranks[0].loaders) {
    const std::optional<Cut> cut = cut_of(profile, site, way);
    // Torch's sampler leaves no rank empty.
    if (cut && !(cut->is_even && way == kWithEmptyRank) &&
        std::ranges::count(cuts, cut->whole, &Cut::whole) == 0)
      cuts.push_back(*cut);
  }
  return cuts;
}

std::vector<Aim> aim_lengths(const Profile& profile, const std::vector<Strike>& /*earlier*/,
                             bool more) {
  std::vector<Aim> aims;
  for (const int64_t way : {kOneOver, kOneUnder, kWithEmptyRank}) {
    const auto matters = [&](const Cut& cut) { return more || way == kOneOver || !cut.is_even; };
    if (std::ranges::any_of(cuts_of(profile, way), matters)) aims.push_back({1, way});
  }
  return aims;
}

Interventions shorten(const ScriptCase& c, const Profile& profile) {
  Json cuts = Json::array();
  for (const Cut& cut : cuts_of(profile, c.way))
    cuts.push_back({cut.whole.name, cut.whole.size, cut.length});
  Interventions all;
  for (int64_t rank = 0; rank < c.world && !cuts.empty(); ++rank)
    all.push_back({"short_data", rank, {{"cuts", cuts}}});
  return all;
}

std::string tell_of_lengths(const ScriptCase& c, const Profile& profile, const Habits& /*struck*/) {
  Names cuts;
  for (const Cut& cut : cuts_of(profile, c.way)) {
    cuts.push_back(fmt::format("{} had {} in place of {}",
                               cut.whole.name.substr(cut.whole.name.find_last_of(":.") + 1),
                               harness::counted(cut.length, "sample"), cut.whole.size));
  }
  return fmt::format("the data set {}", fmt::join(cuts, ", and "));
}

}  // namespace

Mishap short_data() {
  return {.name = "short-data",
          .aims = aim_lengths,
          .strike = shorten,
          .story = tell_of_lengths,
          .advice =
              "Usually mended by a DistributedSampler, which pads; by cutting all shares to the "
              "shortest; or by DDP's join().",
          .has_moment = false,
          .strike_alone = [](const ScriptCase& c, const Profile& profile, const Habits&) {
            Interventions all = shorten(c, profile);
            all.resize(std::min<size_t>(all.size(), 1));
            return all;
          }};
}

}  // namespace rankcheck::properties::script
