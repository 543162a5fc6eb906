// Internal. The smallest kind, for tests of the search. Each rank's task is the case, and it must
// return that.
#pragma once

#include <fmt/format.h>
#include <rankcheck/harness/model/kind.h>

namespace rankcheck::harness {

struct ToyCase {
  enum Colour { kPlain, kRed, kNeon };
  static inline const Names colours = {"plain", "red", "neon"};

  int64_t world = 2;
  int64_t size = 1;
  Colour colour = kPlain;

  Json write() const { return {{"world", world}, {"size", size}, {"colour", colours[colour]}}; }
};

class ToyKind : public Kind {
 public:
  ToyKind()
      : Kind({.name = "toy",
              .contract_keys = {{"colours", {"any", "plain"}}},
              .properties = {{"values", "", {"sizes"}}}}) {}

  std::any terms(const Scope& /*scope*/) const override { return {}; }
  Space space(const Scope& scope) const override {
    const auto coloured = [&](const char* name) {
      return Level{name}.unless(scope, "colours", {"plain"}, "it never meets a colour");
    };
    SpaceOf<ToyCase> space({});
    space.add(world_field(scope.max_world), &ToyCase::world);
    space.add({.name = "size",
               .range = {.values = {1, 2, 0},
                         .common = 100,
                         .high = 100,
                         .limit = 10'000,
                         .least = 1,
                         .odd = 0,
                         .budget = 10'000}},
              &ToyCase::size);
    space.add({.name = "colour",
               .levels = {{"plain"}, coloured("red"), coloured("neon").warns(true, "in neon")}},
              &ToyCase::colour);
    return space;
  }

  Case read(const Json& data) const override {
    const Fields fields(data, {"world", "size", "colour"});
    return Case::of(ToyCase{fields.integer("world", 1, kMaxWorld),
                            fields.integer("size", 0, 10'000, 1),
                            fields.choice_of<ToyCase::Colour>("colour", ToyCase::colours)});
  }
  std::string describe(const Case& c) const override {
    const auto& toy = c.as<ToyCase>();
    return fmt::format("{} ranks, {} {}", toy.world, toy.size, ToyCase::colours[toy.colour]);
  }

  Jobs next_jobs(const Trial& trial) const override {
    if (!trial.jobs.empty()) return {};
    return {{.tasks = std::vector<Json>(trial.c.world, trial.c.data)}};
  }
  std::vector<Outcome> judge(const Trial& trial) const override {
    const bool is_right = trial.observation[0].ranks[0].result == trial.c.data;
    return {is_right ? Outcome::holds() : Outcome::broken("it is wrong")};
  }
};

}  // namespace rankcheck::harness
