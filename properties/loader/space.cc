#include <rankcheck/properties/loader/parts.h>
#include <rankcheck/properties/shared/samplers/sharded_space.h>

namespace rankcheck::properties::loader {
namespace {

using harness::Field;
using harness::Level;

constexpr int64_t kMaxSizeWithWorkers = 96;

// A loader takes far longer over a sample than a sampler does.
Field samples_field(const Terms& terms) {
  Field field = sampler::size_field(terms);
  field.range.large = {1025};
  field.range.high = 600;
  field.range.budget = 20'000;
  return field;
}

// Workers decide what a stream yields, and what a state must hold. They only fetch for the rest.
Field workers_field(const Scope& scope) {
  const auto& terms = scope.as<Terms>();
  return sampler::as_argument(
      {.name = "num_workers",
       .meaning = "if the subject takes it, or is an IterableDataset",
       .range = {.values = {0, 2, 3, 1}, .common = 3, .high = 3, .limit = kMaxWorkers},
       .costly_one_in = terms.is_stream   ? 9
                        : terms.has_state ? 16
                                          : 50,
       .hint = ""},
      scope, 0);
}

int64_t most_workers(int64_t world, const Scope& scope) {
  if (scope.fixed.contains("num_workers") || scope.described("given").contains("num_workers"))
    return kMaxWorkers;
  const int64_t most = kMaxReaders / world;
  return most >= 2 ? most : scope.fixed.contains("world") ? 2 : 0;
}

void add_resuming(harness::SpaceOf<Case>& space, const Scope& scope) {
  const auto& terms = scope.as<Terms>();
  space.add({.name = "saved",
             .meaning = "where in the epoch a state is first saved, if the subject has one",
             .levels = {{"middle"},
                        Level{"start"}.moot_if(!terms.has_state),
                        Level{"end"}.moot_if(!terms.has_state || !terms.saves_at_end)}},
            &Case::saved);
  Field world{
      .name = "resume_world",
      .meaning = "the ranks after an elastic resume; 0 for none",
      .range = {
          .values = {3, 1, 2, 4}, .low = 1, .common = 4, .high = 6, .limit = harness::kMaxWorld}};
  Field workers{.name = "resume_workers",
                .meaning = "and their workers",
                .range = {.values = {0, 2, 1}, .common = 2, .high = 3, .limit = kMaxWorkers}};
  world.bounds = {0, terms.loop.is_alone ? 1 : scope.pinned("resume_world", scope.max_world),
                  "that is more ranks than are tried"};
  if (terms.is_bare || !scope.takes("num_workers"))
    workers.bounds = {0, 0, "the subject takes no num_workers"};
  if (terms.resume != Terms::kElastic)
    world.bounds = workers.bounds = {0, 0, "only resume=elastic has that"};
  space.add(std::move(world), &Case::resume_world);
  space.add(std::move(workers), &Case::resume_workers);
}

// Every pass starts the workers anew, so such a case has only the epochs that can show something.
int64_t epochs_with_workers(const Case& c, const Terms& terms) {
  const bool can_compare_orders = c.plan.world == 1 && c.size >= 18 * c.readers();
  if (terms.is_stream && can_compare_orders) return 4;
  return terms.has_state || c.size >= 12 * c.readers() ? 2 : 1;
}

void tidy(Case& c, const Scope& scope) {
  c.num_workers = std::min(c.num_workers, most_workers(c.plan.world, scope));
  c.persistent = c.persistent && c.num_workers > 0;
  const bool affords_workers = c.num_workers > 0 || scope.fixed.contains("resume_workers");
  if (c.resume_world == 0 || !affords_workers) c.resume_workers = 0;
  const bool is_kept_small = c.num_workers > 0 && scope.fixed.empty() && scope.takes("num_workers");
  if (is_kept_small && c.size > kMaxSizeWithWorkers)
    c.size = kMaxSizeWithWorkers / 2 + c.size % (kMaxSizeWithWorkers / 2);
  fit_shards(c, scope);
  const bool affords_long_run =
      c.num_workers == 0 && c.plan.world <= 3 && c.size <= 8 && sampler::may_starve(c);
  if (!affords_long_run && !scope.fixed.contains("run")) c.plan.epochs = 1;
  c.plan.fit_to(c.size);
  if (is_kept_small) c.plan.steps[1] = sampler::Step::kNone;
  if (c.num_workers > 0 && !scope.fixed.contains("run"))
    c.plan.epochs = std::min(c.plan.epochs, epochs_with_workers(c, scope.as<Terms>()));
}

std::vector<Case> simpler(const Case& c) {
  std::vector<Case> all;
  for (const sampler::Case& each : sampler::simpler(c))
    static_cast<sampler::Case&>(all.emplace_back(c)) = each;
  // What ranks do to each other, as many workers may.
  for (const int64_t workers : {2, 3}) {
    if (c.plan.world == 1 || workers > c.readers()) break;
    all.emplace_back(c).num_workers = workers;
    all.back().plan.world = 1;
  }
  std::ranges::move(with_smaller_shards(c), std::back_inserter(all));
  return all;
}

// The usual case, with those of these values that the subject can have.
Json case_with(const harness::Space& space, const std::map<std::string, int64_t>& values,
               Draw& draw) {
  Ints point;
  for (const Field& field : space.fields) {
    const auto found = values.find(field.name);
    const bool is_open =
        found != values.end() &&
        (!field.is_choice() || std::ranges::count(field.values(), found->second) > 0);
    point.push_back(is_open ? std::clamp(found->second, field.bounds.low, field.bounds.high)
                            : field.usual_value());
  }
  point[0] = std::min(point[0], space.fields[0].range.high);
  return space.write(space.build(point, {}, draw));
}

}  // namespace

harness::Space space(const Scope& scope) {
  const auto& terms = scope.as<Terms>();
  harness::SpaceOf<Case> space({});
  sampler::add_sharding(space, scope, terms, samples_field(terms));
  space.add(
      workers_field(scope), [](const Case& c) { return c.num_workers; },
      [&scope](Case& c, int64_t count, Draw&) {
        c.num_workers = std::min(count, most_workers(c.plan.world, scope));
      });
  Level persistent = Level{"true"}.moot_if(!terms.is_bare).warns(true, "with persistent workers");
  if (!scope.fixed.contains("persistent"))
    persistent.hint = "If you train with them, --fix persistent=true makes this a failure.";
  space.add({.name = "persistent",
             .meaning = "whether the workers of an IterableDataset outlast an epoch",
             .levels = {{"false"}, persistent},
             .odds = 3},
            &Case::persistent);
  add_shards(space, scope);
  sampler::add_plan(space, scope, terms.order.has_value(), sampler::may_starve);
  add_resuming(space, scope);
  space.tidy_with([&scope](Case& c) { tidy(c, scope); });
  space.also_shrink_with(simpler);
  return space;
}

std::vector<Json> deciding_cases(const Scope& scope) {
  const auto& terms = scope.as<Terms>();
  std::vector<Case> cases = sampler::deciding_cases<Case>(space(scope), scope, terms);
  if (scope.takes("num_workers") && !scope.described("given").contains("num_workers")) {
    cases.push_back(cases[0]);
    cases.back().num_workers = 2;
  }
  Scope unpinned = scope;
  unpinned.fixed.clear();
  std::vector<Json> written;
  for (Case& c : cases) {
    if (terms.takes_shards) c.shard_sizes = evenly(c.size, std::min(c.size, c.readers() + 1));
    fit_shards(c, unpinned);
    written.push_back(c.write());
  }
  return written;
}

std::vector<Json> first_cases(const Scope& scope, Draw& draw) {
  if (!scope.fixed.empty()) return {};
  const auto& terms = scope.as<Terms>();
  const harness::Space all = space(scope);
  const auto add = [&](const std::map<std::string, int64_t>& values) {
    return case_with(all, values, draw);
  };
  const auto second_pass = static_cast<int64_t>(sampler::Step::kSecondPass);
  // Enough samples for each reader that orders and noise can be compared.
  std::vector<Json> cases = {
      add({}), add({{"world", 2}, {"size", 3}, {"drop_last", 1}, {"run", 1}}),
      add({{"world", 2}, {"size", 101}, {"shards", 40}, {"step", second_pass}}),
      add({{"world", 2},
           {"num_workers", 2},
           {"size", 67},
           {"shards", 4},
           {"cut", 0},
           {"batch_size", 2},
           {"stop_after", 3}})};
  if (terms.resume == Terms::kElastic) {
    cases.push_back(add({{"world", 1},
                         {"num_workers", 2},
                         {"size", 11},
                         {"batch_size", 2},
                         {"stop_after", 1},
                         {"resume_world", 2},
                         {"resume_workers", 0}}));
  }
  if (!terms.is_stream) return cases;
  // Each of the workers ends on a short batch.
  for (const int64_t persistent : {0, 1}) {
    if (persistent == 1 && !terms.is_bare) continue;
    cases.push_back(add({{"world", 1},
                         {"num_workers", 2},
                         {"persistent", persistent},
                         {"size", 83},
                         {"batch_size", 4},
                         {"shards", 40},
                         {"step", second_pass}}));
  }
  cases.push_back(
      add({{"world", 1}, {"num_workers", 3}, {"size", 1}, {"shards", 1}, {"supply", 2}}));
  cases.push_back(add({{"world", 2},
                       {"num_workers", 2},
                       {"size", 9},
                       {"shards", 3},
                       {"supply", 2},
                       {"batch_size", 2}}));
  // Code that deals to ranks, and then to workers, often has a path of its own for this one.
  if (terms.takes_shards)
    cases.push_back(
        add({{"world", 2}, {"num_workers", 2}, {"size", 4}, {"shards", 2}, {"supply", 2}}));
  // With one shard, a shuffle of the shards alone leaves the same remainder in every epoch.
  if (terms.takes_shards && (terms.remainder == Terms::kDrop || scope.takes("drop_last"))) {
    cases.push_back(add({{"world", 2},
                         {"size", 3},
                         {"shards", 1},
                         {"supply", 3},
                         {"cut", 0},
                         {"drop_last", 1},
                         {"run", 1}}));
  }
  return cases;
}

}  // namespace rankcheck::properties::loader
