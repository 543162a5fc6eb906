#include <rankcheck/properties/gather/parts.h>
#include <rankcheck/properties/shared/rows.h>
#include <rankcheck/properties/shared/tensors/fields.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

// What follows the first call.
enum class Sequel {
  kNone,
  kRepeat,
  kKeep,
  kSameShape,
  kOtherRows,
  kOtherShape,
  kOtherDtype,
  kMany
};

// The fewest dimensions that leave room for the contract's `dim`.
int64_t fewest_dims(const GatherTerms& terms) { return terms.dim < 0 ? -terms.dim : terms.dim + 1; }

Sequel sequel_of(const GatherCase& c) {
  if (c.calls.size() != 2) return c.calls.size() == 1 ? Sequel::kNone : Sequel::kMany;
  const GatherCall& first = c.calls[0];
  const GatherCall& second = c.calls[1];
  if (second.repeat || second.keep) return second.repeat ? Sequel::kRepeat : Sequel::kKeep;
  if (second.dtype != first.dtype) return Sequel::kOtherDtype;
  if (second.shape != first.shape) return Sequel::kOtherShape;
  return second.rows != first.rows ? Sequel::kOtherRows : Sequel::kSameShape;
}

Ints other_rows(Ints rows, const Ints& spreads, Draw& draw) {
  const Ints before = rows;
  // The same rows on other ranks fool a cache that knows only their sum, or only its own rank's.
  if (draw.one_in(2)) {
    set_spread(rows, static_cast<Spread>(draw.pick(spreads)), draw);
  } else {
    std::swap(rows.back(), rows[draw.uniform(0, std::ssize(rows) - 1)]);
  }
  const int64_t most = std::ranges::max(rows);
  if (rows == before) set_most_rows(rows, most == 1 || draw.one_in(2) ? most + 1 : most - 1, draw);
  return rows;
}

GatherCall later_call(const GatherCall& first, Sequel sequel, const Ints& spreads,
                      const Ints& dtypes, Draw& draw) {
  GatherCall call{first.rows, first.shape, first.dtype, {}, {}, sequel == Sequel::kRepeat};
  if (sequel == Sequel::kKeep) call.keep = draw.uniform(0, std::ssize(call.rows) - 1);
  if (sequel == Sequel::kOtherRows) call.rows = other_rows(call.rows, spreads, draw);
  if (sequel == Sequel::kOtherDtype) call.dtype = static_cast<Dtype>(draw.pick(dtypes));
  if (sequel == Sequel::kOtherShape) {
    if (!draw.one_in(2)) std::ranges::reverse(call.shape);
    if (call.shape.empty()) call.shape = {1};
    if (call.shape == first.shape || first.shape.empty()) ++call.shape.back();
  }
  return call;
}

void add_sequel(SpaceOf<GatherCase>& space, const GatherTerms& terms) {
  Field field{
      .name = "calls",
      .meaning = "what follows the first call, so that reused buffers and stale caches show",
      .levels = levels_named({"one", "repeat", "others-change", "same-shape", "other-rows",
                              "other-shape", "other-dtype", "many"}),
      .odds = 8};
  for (Level& level : field.levels) level.trait = "several";
  const Ints dtypes = space.find("dtype")->values();
  field.levels[static_cast<int>(Sequel::kOtherDtype)].is_moot = dtypes.size() == 1;
  field.levels[static_cast<int>(Sequel::kKeep)].is_moot = !terms.calls.has_gradient;
  space.add(
      std::move(field), sequel_of,
      [spreads = space.find("rows")->values(), dtypes](GatherCase& c, int64_t level, Draw& draw) {
        c.calls.resize(1);
        const bool is_many = level == static_cast<int64_t>(Sequel::kMany);
        for (int64_t more = is_many ? draw.uniform(2, 5) : level > 0 ? 1 : 0; more > 0; --more) {
          const auto sequel =
              static_cast<Sequel>(is_many ? draw.pick<int64_t>({3, 3, 3, 1, 2, 4, 5, 6}) : level);
          c.calls.push_back(later_call(c.calls[0], sequel, spreads, dtypes, draw));
        }
      });
  space.matters_if([terms](const GatherCase& c) {
    return sequel_of(c) != Sequel::kKeep ||
           (c.manner(0, terms).backward && c.setting.members() > 1);
  });
}

void add_promises(SpaceOf<GatherCase>& space, const Scope& scope) {
  space.add({.name = "scalar",
             .meaning = "whether the inputs have no dimensions",
             .levels = {{"false"}, Level{"true"}.unless(scope, "scalars", {"no"})},
             .odds = 5},
            &GatherCase::scalar);
  space.add(
      {.name = "initialized",
       .meaning = "whether there is a process group",
       .levels = {{"true"},
                  Level{.name = "false", .alone = true}.unless(scope, "raises-uninitialized",
                                                               {"no"})}},
      [](const GatherCase& c) { return !c.initialized; },
      [](GatherCase& c, int64_t level, Draw&) { c.initialized = level == 0; });
}

void tidy_gather(GatherCase& c, const Scope& scope) {
  if (!c.initialized) {
    change_members(c, [](Setting& setting) { return set_world(setting, 1); });
    c.setting.group.clear();
  }
  // Only one thing is large at a time, unless the user says otherwise.
  const bool is_many = c.setting.members() > 16;
  Draw plainest;
  for (GatherCall& call : c.calls) {
    if (std::ranges::max(call.rows) > 2 && (is_many || width_of(call.shape) > 16) &&
        !scope.fixed.contains("most_rows"))
      set_most_rows(call.rows, 2, plainest);
    if ((is_many || std::ranges::max(call.rows) > 16) && !scope.fixed.contains("width"))
      set_width(call.shape, std::min<int64_t>(width_of(call.shape), call.shape.size() > 1 ? 1 : 2),
                plainest);
    if (c.scalar) {
      std::ranges::fill(call.rows, 1);
      call.shape.clear();
    }
    if (!call.repeat && !call.keep) continue;
    call.rows = c.calls[0].rows;
    call.shape = c.calls[0].shape;
    call.dtype = c.calls[0].dtype;
  }
  tidy_calls(c);
}

std::vector<GatherCase> simpler_gathers(const GatherCase& c) {
  std::vector<GatherCase> all = with_a_part_less(c);
  for (const Ints& rows : simpler_rows(c.calls[0].rows))
    change_alike(all.emplace_back(c), &GatherCall::rows, [&](Ints& own) { own = rows; });
  for (size_t index = 0; c.calls.size() > 1 && index < c.calls.size(); ++index) {
    for (const Ints& rows : simpler_rows(c.calls[index].rows))
      all.emplace_back(c).calls[index].rows = rows;
  }
  add_plainer_calls(c, all);
  return all;
}

}  // namespace

Space gather_space(const Scope& scope) {
  const auto& terms = scope.as<GatherTerms>();
  SpaceOf<GatherCase> space({});
  add_ranks(space, scope, scope.takes("group"));
  space.add(
      spread_field(scope),
      [](const GatherCase& c) {
        Spread spread = Spread::kEqual;
        for (const GatherCall& call : c.calls) spread = std::max(spread, spread_of(call.rows));
        return spread;
      },
      [](GatherCase& c, int64_t level, Draw& draw) {
        change_alike(c, &GatherCall::rows,
                     [&](Ints& rows) { set_spread(rows, static_cast<Spread>(level), draw); });
      });
  space.add(
      {.name = "most_rows",
       .meaning = "the most rows on a rank",
       .range = {.values = {1, 2, 3, 8},
                 .large = {1025},
                 .low = 1,
                 .common = 9,
                 .high = 2100,
                 .limit = kMaxElements / 4,
                 .least = 1,
                 .budget = 4 * kMaxElements}},
      [](const GatherCase& c) { return std::max<int64_t>(1, std::ranges::max(c.calls[0].rows)); },
      [](GatherCase& c, int64_t most, Draw& draw) {
        change_alike(c, &GatherCall::rows, [&](Ints& rows) { set_most_rows(rows, most, draw); });
      });
  space.add(
      coincidence_field(scope), [](const GatherCase& c) { return coincidence_of(c.calls[0].rows); },
      [](GatherCase& c, int64_t level, Draw& draw) {
        change_alike(c, &GatherCall::rows, [&](Ints& rows) {
          set_coincidence(rows, static_cast<Coincidence>(level), draw);
        });
      });
  // A scalar is joined along the first dimension, whatever the contract's.
  add_shape(space, {scope.contract["scalars"] == "yes" ? 1 : fewest_dims(terms), 4,
                    "the contract's dim needs more"});
  add_dtype(space, scope, "");
  add_looks(space, scope, false, 4);
  add_autograd(space, scope, terms.calls, 4);
  add_mixing(space, scope, false);
  add_sequel(space, terms);
  add_promises(space, scope);
  space.tidy_with([&scope](GatherCase& c) { tidy_gather(c, scope); });
  space.also_shrink_with(simpler_gathers);
  return space;
}

GatherCase plain_gather(const Scope& scope, int64_t world) {
  Ints shape = {world + 1};
  shape.resize(std::max<int64_t>(1, fewest_dims(scope.as<GatherTerms>()) - 1), 2);
  return {{world}, {{Ints(world, 2), shape, dtype_named(scope.contract.list("dtypes")[0])}}};
}

}  // namespace rankcheck::properties
