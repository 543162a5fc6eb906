#include <rankcheck/properties/collective/parts.h>
#include <rankcheck/properties/shared/tensors/fields.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

// What follows the first call.
enum class Later { kNone, kRepeat, kSameShape, kOtherLength, kOtherShape, kOtherDtype, kMany };

Later later_of(const CollectiveCase& c) {
  if (c.calls.size() != 2) return c.calls.size() == 1 ? Later::kNone : Later::kMany;
  const CollectiveCall& first = c.calls[0];
  const CollectiveCall& second = c.calls[1];
  if (second.repeat) return Later::kRepeat;
  if (second.dtype != first.dtype) return Later::kOtherDtype;
  if (second.shape != first.shape) return Later::kOtherShape;
  return second.length != first.length ? Later::kOtherLength : Later::kSameShape;
}

CollectiveCall later_call(const CollectiveCase& c, Later later, const Ints& dtypes, Draw& draw) {
  const CollectiveCall& first = c.calls[0];
  CollectiveCall call{first.length, first.shape, first.dtype, {}, {}, later == Later::kRepeat};
  if (later == Later::kOtherLength)
    call.length += c.unit() * (draw.one_in(2) || call.length <= c.unit() ? draw.uniform(1, 3) : -1);
  if (later == Later::kOtherDtype) call.dtype = static_cast<Dtype>(draw.pick(dtypes));
  if (later == Later::kOtherShape) {
    // As many elements as before fool a cache that knows only their number.
    call.length *= count_of(first.shape);
    call.shape = first.shape.empty() ? Ints{draw.uniform(1, 2)} : Ints();
  }
  return call;
}

void add_later(SpaceOf<CollectiveCase>& space, const CollectiveTerms& terms) {
  Field field{
      .name = "calls",
      .meaning = "what follows the first call, so that reused buffers and stale caches show",
      .levels = levels_named(
          {"one", "repeat", "same-shape", "other-length", "other-shape", "other-dtype", "many"}),
      .odds = 8};
  for (Level& level : field.levels) level.trait = "several";
  const Ints dtypes = space.find("dtype")->values();
  field.levels[static_cast<int>(Later::kOtherDtype)].is_moot = dtypes.size() == 1;
  field.levels[static_cast<int>(Later::kOtherShape)].is_moot = !terms.has_dims;
  space.add(std::move(field), later_of, [dtypes](CollectiveCase& c, int64_t level, Draw& draw) {
    c.calls.resize(1);
    const bool is_many = level == static_cast<int64_t>(Later::kMany);
    for (int64_t more = is_many ? draw.uniform(2, 5) : level > 0 ? 1 : 0; more > 0; --more) {
      const auto later =
          static_cast<Later>(is_many ? draw.pick<int64_t>({2, 2, 2, 1, 3, 5}) : level);
      c.calls.push_back(later_call(c, later, dtypes, draw));
    }
  });
}

void tidy_collective(CollectiveCase& c, const Scope& scope) {
  // Only one thing is large at a time, unless the user says otherwise.
  const bool is_many = c.setting.members() > 16;
  const bool may_cut = !scope.fixed.contains("length") && !scope.fixed.contains("chunk");
  Draw plainest;
  for (CollectiveCall& call : c.calls) {
    if ((is_many || width_of(call.shape) > 16) && may_cut)
      call.length = std::min(call.length, 2 * c.unit());
    if ((is_many || call.length > 32 * c.unit()) && !scope.fixed.contains("width"))
      set_width(call.shape, std::min<int64_t>(width_of(call.shape), call.shape.size() > 1 ? 1 : 2),
                plainest);
    if (call.repeat) call = {c.calls[0].length, c.calls[0].shape, c.calls[0].dtype, {}, {}, true};
  }
  tidy_calls(c);
}

std::vector<CollectiveCase> simpler_collectives(const CollectiveCase& c) {
  std::vector<CollectiveCase> all = with_a_part_less(c);
  for (size_t index = 0; c.calls.size() > 1 && index < c.calls.size(); ++index) {
    for (const int64_t units : towards(c.calls[index].length / c.unit(), 1))
      all.emplace_back(c).calls[index].length = units * c.unit();
  }
  if (c.calls.size() == 1 && !c.calls[0].shape.empty()) {
    CollectiveCall& flat = all.emplace_back(c).calls[0];
    flat.length *= reference::count_of(std::exchange(flat.shape, {}));
  }
  add_plainer_calls(c, all);
  return all;
}

}  // namespace

Space collective_space(const Collective& collective, const Scope& scope) {
  const auto& terms = scope.as<CollectiveTerms>();
  // To list the space, the subject is taken for one that has many.
  const int64_t most_dims = terms.has_dims || scope.subject.is_null() ? 4 : 1;
  SpaceOf<CollectiveCase> space({collective, {}, {{collective.needs_chunks() ? 2 : 1}}});
  add_ranks(space, scope, scope.takes("group") && !terms.calls.is_local);
  const int64_t share = collective.which == Collective::kAllReduce ? 2 : 4;
  space.add(
      {.name = collective.needs_chunks() ? "chunk" : "length",
       .meaning = collective.needs_chunks() ? "the input's length, over the number of ranks"
                                            : "the input's first dimension",
       .range = {.values = {1, 2, 3, 16, 0},
                 .large = {1025},
                 .common = 17,
                 .high = collective.needs_chunks() ? 1100 : 4200,
                 .limit = kMaxElements / share,
                 .least = 1,
                 .odd = 0,
                 .budget = 4 * kMaxElements}},
      [](const CollectiveCase& c) { return c.calls[0].length / c.unit(); },
      [](CollectiveCase& c, int64_t units, Draw&) {
        change_alike(c, &CollectiveCall::length,
                     [&](int64_t& length) { length = units * c.unit(); });
      });
  add_shape(space, {1, most_dims, "the subject is held to one dimension"});
  add_dtype(space, scope, terms.op);
  add_looks(space, scope, collective.reduces(), most_dims);
  add_autograd(space, scope, terms.calls, most_dims);
  add_mixing(space, scope, true);
  add_later(space, terms);
  space.tidy_with([&scope](CollectiveCase& c) { tidy_collective(c, scope); });
  space.also_shrink_with(simpler_collectives);
  return space;
}

// Wide values, so that under max and min every rank's input changes if the subject works in place.
CollectiveCase plain_collective(const Collective& collective, const Scope& scope, int64_t world,
                                const Ints& shape) {
  const auto dtype =
      static_cast<Dtype>(dtype_field(scope, scope.as<CollectiveTerms>().op).usual_value());
  return {collective,
          {.world = world, .values = Style::kWide},
          {{world == 2 ? 8 : 2 * world, shape, dtype}}};
}

}  // namespace rankcheck::properties
