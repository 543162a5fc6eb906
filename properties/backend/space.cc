#include <rankcheck/properties/backend/parts.h>
#include <rankcheck/properties/shared/tensors/fields.h>
#include <rankcheck/properties/shared/tensors/reduction.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

// Its dtype is no less plain than the first call's, which so stays that of the case. Half are like
// the first in all but their values, since calls of one sort are the likeliest to share a buffer.
BackendCall later_backend_call(const BackendCase& c, Ints dtypes, Draw& draw) {
  BackendCall call = c.calls[0];
  if (draw.one_in(2)) return call;
  std::erase_if(dtypes, [&](int64_t dtype) { return dtype > static_cast<int64_t>(call.dtype); });
  const int64_t members = c.setting.members();
  if (draw.one_in(2))
    call.op = static_cast<BackendOp>(draw.uniform(0, std::ssize(backend_ops()) - 1));
  call.length = draw.edgy(0, 9, members);
  if (!dtypes.empty()) call.dtype = static_cast<Dtype>(draw.pick(dtypes));
  call.reduce = draw.pick(reduce_ops());
  call.root = draw.uniform(0, members - 1);
  call.uneven = draw.one_in(2);
  call.is_async = draw.one_in(2);
  return call;
}

void tidy_sequence(BackendCase& c, const Scope& scope) {
  const bool is_many = c.setting.members() > 16;
  Draw plainest;
  for (BackendCall& call : c.calls) {
    if ((is_many || width_of(call.shape) > 16) && !scope.fixed.contains("length"))
      call.length = std::min<int64_t>(call.length, 2);
    if ((is_many || call.length > 16) && !scope.fixed.contains("width"))
      set_width(call.shape, 1, plainest);
    if (call.reduces() && call.dtype == Dtype::kBool) call.op = BackendOp::kAllGather;
    if (!call.reduces() || !can_reduce(call.reduce, call.dtype)) call.reduce = "sum";
    call.root = call.has_root() ? std::min(call.root, c.setting.members() - 1) : 0;
    call.uneven = call.uneven && call.op == BackendOp::kAllToAllSingle;
  }
}

std::vector<BackendCase> simpler_sequences(const BackendCase& c) {
  std::vector<BackendCase> all = with_a_part_less(c);
  for (size_t index = 1; index < c.calls.size(); ++index) {
    const auto next = [&]() -> BackendCall& { return all.emplace_back(c).calls[index]; };
    for (const int64_t length : towards(c.calls[index].length, 1)) next().length = length;
    next().reduce = "sum";
    next().root = 0;
    next().uneven = false;
    next().is_async = false;
  }
  add_plainer_calls(c, all);
  return all;
}

template <auto kPart>
constexpr auto kOfFirstCall = [](auto& c) -> auto& { return c.calls[0].*kPart; };

}  // namespace

Space backend_space(const Scope& scope) {
  SpaceOf<BackendCase> space({{}, {BackendCall()}});
  add_ranks(space, scope, true);
  space.fields.back().levels.pop_back();  // Each group has a backend of its own.
  space.add({.name = "op",
             .meaning = "the first call",
             .levels = levels_named(backend_ops()),
             .odds = 1,
             .each_with_sizes = true,
             .has_traits = false},
            kOfFirstCall<&BackendCall::op>);
  space.fields.back().levels.back().alone = true;
  space.add(
      {.name = "length",
       .meaning = "the rows of one rank's chunk",
       .range = {.values = {1, 2, 9, 0},
                 .large = {4097, 262'145},
                 .common = 9,
                 .high = 4200,
                 .limit = kMaxElements / 4,
                 .least = 1,
                 .odd = 0,
                 .budget = kMaxElements}},
      [](const BackendCase& c) { return c.calls[0].length; },
      [](BackendCase& c, int64_t rows, Draw&) {
        change_alike(c, &BackendCall::length, [&](int64_t& length) { length = rows; });
      });
  add_shape(space, {1, 4, "a tensor has at most four"});
  add_dtype(space, scope, "");
  space.add(
      {.name = "reduce",
       .meaning = "the reduction",
       .levels = levels_named(reduce_ops()),
       .has_traits = false},
      [](const BackendCase& c) { return index_of(reduce_ops(), c.calls[0].reduce); },
      [](BackendCase& c, int64_t level, Draw&) { c.calls[0].reduce = reduce_ops()[level]; });
  space.matters_if([](const BackendCase& c) { return c.calls[0].reduces(); });
  space.add({.name = "root",
             .meaning = "the member that broadcasts, or that comes late to a barrier",
             .range = {.values = {0, 1, 2}, .common = 7, .high = 7, .limit = kMaxWorld}},
            kOfFirstCall<&BackendCall::root>);
  space.matters_if([](const BackendCase& c) { return c.calls[0].has_root(); });
  space.add({.name = "uneven",
             .meaning = "whether all_to_all_single has unequal splits",
             .levels = levels_named({"false", "true"}),
             .odds = 1,
             .has_traits = false},
            kOfFirstCall<&BackendCall::uneven>);
  space.matters_if(
      [](const BackendCase& c) { return c.calls[0].op == BackendOp::kAllToAllSingle; });
  space.add({.name = "async",
             .meaning = "whether it is waited for only after the last call",
             .levels = levels_named({"false", "true"}),
             .odds = 1,
             .has_traits = false},
            kOfFirstCall<&BackendCall::is_async>);
  add_looks(space, scope, true, 4);
  add_mixing(space, scope, false);
  // Pinned fields are those of the first call, so a search that pins one makes no others.
  const bool is_pinned =
      scope.fixed.contains("op") || scope.fixed.contains("dtype") || scope.fixed.contains("length");
  const int64_t most = is_pinned ? 1 : 6;
  space.add(
      {.name = "calls",
       .meaning = "how many there are",
       .range = {.values = is_pinned ? Ints{1} : Ints{1, 2, 4},
                 .low = 1,
                 .common = std::min<int64_t>(most, 4),
                 .high = most,
                 .limit = 8,
                 .least = 1}},
      [](const BackendCase& c) { return c.calls.size(); },
      [dtypes = space.find("dtype")->values()](BackendCase& c, int64_t count, Draw& draw) {
        while (std::ssize(c.calls) < count) c.calls.push_back(later_backend_call(c, dtypes, draw));
        c.calls.resize(count);
      });
  space.tidy_with([&scope](BackendCase& c) { tidy_sequence(c, scope); });
  space.also_shrink_with(simpler_sequences);
  return space;
}

}  // namespace rankcheck::properties
