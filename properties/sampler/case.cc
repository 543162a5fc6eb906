#include <fmt/format.h>
#include <rankcheck/properties/sampler/case.h>

namespace rankcheck::properties::sampler {
namespace {

Json forced(const Scope& scope) {
  return forced_fields(scope, {{"shuffle", true},
                               {"seed", 0},
                               {"epoch", 0},
                               {"drop_last", false},
                               {"batch_size", nullptr}});
}

Json make(const Scope& scope, int64_t world, int64_t size, const Json& more = Json::object()) {
  const Json plain = {
      {"world", world}, {"size", size}, {"batch_size", 1}, {"epochs", usual_epochs(size)}};
  Json data = with(with(plain, more), forced(scope));
  if (scope.fixed.contains("size")) data.erase("epochs");  // as many as that size can afford
  return data;
}

// A fault of the shuffle shows on one rank too, but is best told by what it does to several.
void add_small(const Scope& scope, int64_t size, bool shuffle, std::vector<Json>& cases) {
  for (const int64_t batch_size : {1, 2}) {
    for (const int64_t world : {2, 3, 4, 1}) {
      for (const bool drop_last : {false, true}) {
        Json more = {{"shuffle", shuffle}, {"drop_last", drop_last}, {"batch_size", batch_size}};
        if (size <= 5 && world <= 3 && shuffle) more["epochs"] = kLongRun;
        cases.push_back(make(scope, world, size, more));
      }
    }
  }
}

}  // namespace

Case Case::read(const Json& data) {
  static const Names names = Plan::with_fields({"size", "shuffle", "drop_last", "batch_size"});
  const harness::Fields fields(data, names);
  Case c{.size = fields.integer("size", 0, kMaxSize),
         .shuffle = fields.boolean("shuffle", true),
         .drop_last = fields.boolean("drop_last", false)};
  if (fields.has("batch_size")) c.batch_size = fields.integer("batch_size", 1, 1 << 16);
  c.plan = Plan::read(fields, c.size);
  return c;
}

Json Case::write() const {
  Json data = {
      {"world", plan.world}, {"size", size}, {"shuffle", shuffle}, {"drop_last", drop_last}};
  if (batch_size) data["batch_size"] = *batch_size;
  plan.write(data);
  return data;
}

std::string Case::describe() const {
  return fmt::format(
      "{}, {}{}{}{}{}", harness::counted(plan.world, "rank"), harness::counted(size, "sample"),
      batch_size ? fmt::format(", batches of {}", *batch_size) : "",
      shuffle ? "" : ", not shuffled", drop_last ? ", drop_last" : "", plan.describe());
}

std::string outside(const Json& data, const Scope& scope) {
  if (data["size"] == 0) return "a sampler is checked from 1 sample on";
  if (scope.contract["size"] == "at-least-world" && data["size"] < data["world"]) {
    return "size=at-least-world leaves out fewer samples than ranks";
  }
  if (scope.takes("batch_size") && !data.contains("batch_size")) {
    return "it has no batch_size, and the subject takes one";
  }
  return conflict_with(forced(scope), data, scope);
}

std::vector<Json> small_cases(const Scope& scope) {
  std::vector<Json> cases;
  for (int64_t size = 1; size <= 6; ++size) {
    add_small(scope, scope.pinned("size", size), true, cases);
    if (size <= 3) add_small(scope, scope.pinned("size", size), false, cases);
  }
  if (scope.fixed.contains("size")) return cases;
  // The least sizes at which orders can be compared, and those just past 8, 10, 12 and 16 bits.
  for (const auto& [world, size] : {std::pair{2, 41}, {1, 20}, {1, 257}, {3, 1025}, {2, 4099}}) {
    cases.push_back(make(scope, world, size));
    cases.push_back(make(scope, world, size, {{"seed", 1}, {"epoch", 1}, {"drop_last", true}}));
  }
  cases.push_back(make(scope, 2, 65'537, {{"epochs", 1}, {"batch_size", 64}}));
  return cases;
}

Json random_case(Draw& draw, const Scope& scope) {
  const int64_t world = scope.pinned("world", draw.world(scope.max_world));
  const int64_t batch_size =
      scope.takes("batch_size") ? draw.edgy(1, draw.one_in(5) ? 33 : 4, world) : 1;
  int64_t size = draw.edgy(1,
                           draw.one_in(10)  ? 2100
                           : draw.one_in(3) ? 25 * world
                                            : 4 * world + 8,
                           world);
  if (draw.one_in(4))
    size = std::max<int64_t>(1, world * batch_size * draw.uniform(1, 4) + draw.uniform(-1, 1));
  size = scope.pinned("size", size);
  Json data = {{"world", world},
               {"size", size},
               {"shuffle", !draw.one_in(4)},
               {"drop_last", draw.one_in(3)},
               {"batch_size", batch_size}};
  draw_plan(data, size, draw);
  // A declared order says what every seed means.
  if (scope.contract["order"] != "any" && draw.one_in(5)) {
    data["seed"] = draw.pick<int64_t>({-1, int64_t{1} << 31, int64_t{1} << 32, int64_t{1} << 40}) +
                   draw.uniform(-2, 2);
  }
  return with(data, forced(scope));
}

std::vector<Json> shrinks(const Json& data) {
  const Case c = Case::read(data);
  std::vector<Json> smaller;
  const auto add = [&](const Json& changes) { smaller.push_back(with(data, changes)); };
  // Faults at the remainder come and go as the size falls, so all small pairs are tried.
  for (int64_t size = 1; size <= std::min<int64_t>(c.size, 6); ++size) {
    for (int64_t world = 1; world <= std::min<int64_t>(c.plan.world, 4); ++world) {
      add({{"world", world}, {"size", size}});
    }
  }
  for (const int64_t world : harness::towards(c.plan.world, 1)) {
    add({{"world", world}});
    add({{"world", world},
         {"size", c.size / c.plan.world * world + std::min(c.size % c.plan.world, world - 1)}});
  }
  for (const int64_t size : harness::towards(c.size, 1)) add({{"size", size}});
  for (const int64_t steps : harness::towards(c.size / c.step(), 0))
    add({{"size", steps * c.step() + c.size % c.step()}});
  for (const int64_t size : harness::towards(c.batch_size.value_or(1), 1))
    add({{"batch_size", size}});
  if (c.drop_last) add({{"drop_last", false}});
  if (c.shuffle) add({{"shuffle", false}});
  shrink_plan(data, smaller);
  return smaller;
}

std::vector<Json> probes(const Scope& scope) {
  const Json more = {{"batch_size", 2}, {"epochs", 1}};
  return {make(scope, 2, 13, more), make(scope, 3, 131, more)};
}

}  // namespace rankcheck::properties::sampler
