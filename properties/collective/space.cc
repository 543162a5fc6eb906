#include <rankcheck/properties/collective/space.h>
#include <rankcheck/properties/shared/tensors/calls.h>
#include <rankcheck/properties/shared/tensors/reduction.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

Names usable_dtypes(const Collective& collective, const Scope& scope) {
  Names dtypes = scope.contract.list("dtypes");
  std::erase_if(dtypes, [&](const std::string& dtype) {
    return !can_reduce(collective.op(scope.contract), dtype);
  });
  if (dtypes.empty())
    throw UsageError("op=" + scope.contract["op"] + " applies to none of the contract's dtypes");
  return dtypes;
}

// Lengths are counted in these.
int64_t unit_of(const Collective& collective, const Setting& setting) {
  return collective.needs_chunks() ? setting.members() : 1;
}

// Layouts that differ from contiguous in one dimension, and gradients only where they are checked.
Setting suited(Setting setting, const Scope& scope) {
  for (Names* layouts : {&setting.layout, &setting.upstream_layout}) {
    std::ranges::replace(*layouts, std::string("transposed"), std::string("strided"));
    std::ranges::replace(*layouts, std::string("channels-last"), std::string("contiguous"));
  }
  if (scope.contract["gradient"] == "unchecked") setting.upstream_layout = {"contiguous"};
  return setting;
}

}  // namespace

std::vector<CollectiveCase> small_collectives(const Collective& collective, const Scope& scope) {
  const Names dtypes = usable_dtypes(collective, scope);
  std::vector<CollectiveCase> all;
  const auto call = [&](const Setting& setting, int64_t units, const std::string& dtype) {
    return CollectiveCall{units * unit_of(collective, setting), dtype};
  };
  const auto add = [&](const Setting& setting, int64_t units,
                       const std::string& dtype) -> CollectiveCase& {
    return all.emplace_back(CollectiveCase{suited(setting, scope), {call(setting, units, dtype)}});
  };
  for (const int64_t world : {1, 2, 3}) {
    for (const int64_t units : {1, 2, 3, 4, 0}) add({world}, units, dtypes[0]);
  }
  add({}, 1, dtypes[0]).calls.push_back({.repeat = true});
  for (const int64_t first : {1, 2}) {
    for (const int64_t second : {1, 2})
      add({}, first, dtypes[0]).calls.push_back(call({}, second, dtypes[0]));
  }
  for (const std::string& dtype : dtypes) {
    add({}, 1, dtypes[0]).calls.push_back(call({}, 1, dtype));
    for (const std::string& style : reduction_styles()) {
      if (style != "rounding" || collective.reduces())
        add({.world = style == "rounding" ? 3 : 2, .values = style}, style == "plain" ? 1 : 16,
            dtype);
    }
  }
  for (const int64_t units : {2, 4}) {
    for (const Setting& setting : small_layouts({"strided", "offset"}))
      add(setting, units, dtypes[0]);
  }
  for (const Setting& setting : small_groups()) add(setting, 2, dtypes[0]);
  for (int64_t world = 4; world <= 8; ++world) add({world}, 1, dtypes[0]);
  add({.values = "wide"}, 1025, dtypes[0]);
  return all;
}

std::vector<CollectiveCase> collective_probes(const Collective& collective, const Scope& scope) {
  const std::string dtype = usable_dtypes(collective, scope)[0];
  // Wide values, so that under max and min every rank's input changes if the subject works in
  // place.
  return {{{.world = 2, .values = "wide"}, {{8, dtype}}},
          {{.world = 3, .values = "wide"}, {{6, dtype}}}};
}

CollectiveCase random_collective(const Collective& collective, Draw& draw, const Scope& scope) {
  const Names dtypes = usable_dtypes(collective, scope);
  CollectiveCase c{suited(random_setting(draw, scope), scope)};
  if (collective.reduces() && draw.one_in(5)) c.setting.values = "rounding";
  const int64_t members = c.setting.members();
  const int64_t unit = unit_of(collective, c.setting);
  for (int64_t calls = draw.one_in(12) ? draw.uniform(2, 3) : 1; calls > 0; --calls) {
    const int64_t units = members > 16      ? draw.uniform(0, 2)
                          : draw.one_in(20) ? draw.edgy(31, 4200, members) / unit
                                            : draw.edgy(0, 17, members);
    if (c.calls.empty() || draw.one_in(3)) {
      c.calls.push_back({units * unit, draw.pick(dtypes)});
    } else {
      c.calls.push_back(
          {.length = c.calls[0].length, .dtype = c.calls[0].dtype, .repeat = draw.one_in(2)});
    }
  }
  return c;
}

std::vector<CollectiveCase> simpler_collectives(const Collective& collective,
                                                const CollectiveCase& c) {
  std::vector<CollectiveCase> all = with_a_call_less(c);
  const int64_t unit = unit_of(collective, c.setting);
  for (const Shrunk& shrunk : fewer_ranks(c.setting)) {
    CollectiveCase& smaller = all.emplace_back(c);
    smaller.setting = shrunk.setting;
    for (CollectiveCall& call : smaller.calls)
      call.length = call.length / unit * unit_of(collective, shrunk.setting);
  }
  for (const Setting& setting : plainer_settings(c.setting)) all.emplace_back(c).setting = setting;
  // A stale cache may need the calls to stay alike, so they shrink together first, and then alone.
  for (int64_t only = c.calls.size() > 1 ? -1 : 0; only < std::ssize(c.calls); ++only) {
    const CollectiveCall& model = c.calls[std::max<int64_t>(only, 0)];
    const auto change = [&](auto field, const auto& value) {
      auto& calls = all.emplace_back(c).calls;
      for (int64_t index = 0; index < std::ssize(calls); ++index) {
        if (only < 0 ? calls[index].*field == model.*field : index == only)
          calls[index].*field = value;
      }
    };
    for (const int64_t units : towards(model.length / unit, 1))
      change(&CollectiveCall::length, units * unit);
    for (const std::string& dtype : plainer_dtypes(model.dtype))
      change(&CollectiveCall::dtype, dtype);
  }
  return all;
}

}  // namespace rankcheck::properties
