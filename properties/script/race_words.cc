#include <fmt/format.h>
#include <rankcheck/properties/script/race_words.h>

namespace rankcheck::properties::script {

using namespace harness;

namespace {

std::string story_of(const Access& access) {
  return fmt::format("rank {} {} at {}", access.point.rank, access.deed(), access.where);
}

}  // namespace

std::string unordered(const Access& a, const Access& b) {
  return fmt::format("{}\n{}", story_of(a), story_of(b));
}

Json lanes_of(const Access& a, const Access& b, int64_t world) {
  Json ranks(world, Json::array());
  for (const Access* each : {&a, &b})
    ranks[each->point.rank].push_back(
        {{"text", each->deed()}, {"where", each->where}, {"parts", true}});
  return {
      {"type", "lanes"}, {"ranks", ranks}, {"caption", "No collective comes between these two."}};
}

std::string waiver_for(const Access& access, const Scope& scope) {
  return scope.contract.hint("the order does not matter", "unordered",
                             access.path.substr(access.path.starts_with("./") ? 2 : 0));
}

Outcome clashed(const Race& race, const ScriptCase& c, const Scope& scope) {
  const bool is_apart = c.node_of(race.first.point.rank) != c.node_of(race.second.point.rank);
  return Outcome::broken(
      fmt::format(
          "two ranks write different bytes to one file at the same time\n{}\nUsually mended "
          "by writing it on one rank only, or by putting the rank in its name.\n{}",
          unordered(race.first, race.second),
          is_apart ? scope.contract.hint("each node has a disk of its own", "files", "per-node")
                   : waiver_for(race.first, scope)),
      "clash", lanes_of(race.first, race.second, c.world));
}

Outcome echoed(const Race& race) {
  return {Outcome::kWarns,
          "Two ranks write the same bytes to one file at the same time. One would do.\n" +
              unordered(race.first, race.second)};
}

}  // namespace rankcheck::properties::script
