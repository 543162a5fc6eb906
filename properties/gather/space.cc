#include <rankcheck/properties/gather/space.h>
#include <rankcheck/properties/shared/tensors/calls.h>
#include <rankcheck/properties/shared/tensors/view.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

// The fewest dimensions beside the rows that leave room for the contract's `dim`.
Ints least_shape(const Scope& scope, Ints shape = {}) {
  const int64_t dim = scope.contract.integer("dim");
  shape.resize(std::max(std::ssize(shape), dim < 0 ? -dim - 1 : dim), 2);
  return shape;
}

// Every way to give the ranks one, two or no rows. An empty rank counts as the odder thing, so that
// a fault with uneven rows is not shown as one with an empty rank.
std::vector<Ints> small_rows(int64_t world) {
  std::vector<Ints> all = {{}};
  for (int64_t rank = 0; rank < world; ++rank) {
    std::vector<Ints> longer;
    for (const Ints& start : all) {
      for (const int64_t rows : {0, 1, 2}) longer.emplace_back(start).push_back(rows);
    }
    all = longer;
  }
  std::ranges::stable_sort(all, {}, [](const Ints& rows) {
    return std::pair(std::ranges::count(rows, 0), std::ranges::count(rows, 2));
  });
  return all;
}

Ints simpler_counts(int64_t rows) {
  if (rows == 0) return {1, 2};
  Ints counts = towards(rows, 1);
  if (rows > 3) counts.insert(counts.begin() + 1, 2);
  return counts;
}

GatherCall random_call(Draw& draw, const Scope& scope, int64_t members) {
  const Names dtypes = scope.contract.list("dtypes");
  // Floats come first, and come up more: only they have gradients.
  GatherCall call{.dtype = dtypes[std::min(draw.uniform(0, std::ssize(dtypes) - 1),
                                           draw.uniform(0, std::ssize(dtypes) - 1))]};
  const bool large = members <= 16 && draw.one_in(20);
  const bool wide = large && draw.one_in(3);
  for (int64_t dims = large ? draw.uniform(wide ? 1 : 0, 1)
                            : draw.pick<int64_t>({0, 0, 1, 1, 1, 2, 3});
       dims > 0; --dims) {
    call.shape.push_back(wide ? draw.edgy(16, 1100, members)
                              : draw.uniform(1, large || members > 16 ? 2 : 3));
  }
  call.shape = least_shape(scope, call.shape);
  const std::string& domain = scope.contract["rows"];
  const int64_t fewest = domain == "any" && draw.one_in(2) ? 0 : 1;
  const bool equal = domain == "equal" || draw.one_in(5);
  const int64_t tall = large && !wide ? draw.uniform(0, equal ? 0 : members - 1) : -1;
  for (int64_t member = 0; member < members; ++member) {
    const int64_t most = member == tall ? 2100 : wide || members > 16 ? 2 : 9;
    call.rows.push_back(equal && member > 0
                            ? call.rows[0]
                            : draw.edgy(member == tall ? 31 : fewest, most, members));
  }
  return call;
}

void add_simpler_calls(const GatherCase& c, size_t index, std::vector<GatherCase>& all) {
  const GatherCall& call = c.calls[index];
  const auto next = [&]() -> GatherCall& { return all.emplace_back(c).calls[index]; };
  if (call.repeat || call.keep) return;
  const int64_t most = std::ranges::max(call.rows);
  const bool equal = std::ranges::count(call.rows, most) == std::ssize(call.rows);
  for (const int64_t rows : simpler_counts(most)) std::ranges::fill(next().rows, rows);
  if (!equal && most > 0) std::ranges::fill(next().rows, most);
  for (size_t dim = 0; dim < call.shape.size(); ++dim) {
    Ints& shape = next().shape;
    shape.erase(shape.begin() + std::ptrdiff_t(dim));
  }
  for (const std::string& dtype : plainer_dtypes(call.dtype)) next().dtype = dtype;
  for (size_t member = 0; member < std::min<size_t>(call.rows.size(), 16) && !(equal && most > 0);
       ++member) {
    for (const int64_t rows : simpler_counts(call.rows[member])) next().rows[member] = rows;
  }
  for (size_t dim = 0; dim < call.shape.size(); ++dim) {
    for (const int64_t size : towards(call.shape[dim], 1)) next().shape[dim] = size;
  }
  if (!std::ranges::is_sorted(call.rows)) std::ranges::sort(next().rows);
}

}  // namespace

std::vector<GatherCase> small_gathers(const Scope& scope) {
  const Names dtypes = scope.contract.list("dtypes");
  std::vector<GatherCase> all;
  const auto add = [&](const Setting& setting, const Ints& rows,
                       const Ints& shape = {}) -> GatherCase& {
    return all.emplace_back(GatherCase{setting, {{rows, least_shape(scope, shape), dtypes[0]}}});
  };
  for (const int64_t world : {1, 2}) {
    for (const Ints& rows : small_rows(world)) add({world}, rows);
    add({world}, Ints(world, 1)).scalar = true;
    all.back().calls[0].shape.clear();
  }
  add({1}, {1}).initialized = false;

  const std::vector<Ints> pairs = {{1, 1}, {1, 2}, {2, 2}, {0, 1}};
  add({}, {1, 1}).calls.push_back({.repeat = true});
  for (const int64_t member : {0, 1}) add({}, {1, 1}).calls.push_back({.keep = member});
  for (const Ints& first : pairs) {
    for (const Ints& second : pairs)
      add({}, first).calls.push_back({second, least_shape(scope), dtypes[0]});
  }
  add({}, {1, 1}).calls.push_back({{1, 1}, least_shape(scope, {2}), dtypes[0]});
  for (const std::string& dtype : dtypes) {
    add({}, {1, 1}).calls.push_back({{1, 1}, least_shape(scope), dtype});
    for (const Ints& rows : pairs) add({}, rows).calls[0].dtype = dtype;
    for (const char* style : {"wide", "zeros", "special"}) {
      add({.values = style}, scope.contract["rows"] == "equal" ? Ints{8, 8} : Ints{7, 8})
          .calls[0]
          .dtype = dtype;
    }
  }
  for (const Ints& shape : {Ints{1}, Ints{2}, Ints{2, 3}, Ints{2, 3, 2}}) {
    for (const Ints& rows : pairs) add({}, rows, shape);
  }
  for (const Ints& shape : {Ints{}, Ints{2}, Ints{2, 2, 2}}) {
    for (const Setting& setting : small_layouts(input_layouts())) add(setting, {2, 2}, shape);
  }
  for (const Setting& setting : small_groups()) {
    Ints rows(setting.members(), 1);
    add(setting, rows);
    rows.back() = 2;
    add(setting, rows);
  }
  for (const Ints& rows : small_rows(3)) add({3}, rows);
  for (int64_t world = 4; world <= 8; ++world) add({world}, Ints(world, 1));
  for (const Ints& rows : {Ints{1025, 1025}, Ints{1, 1025}}) add({.values = "wide"}, rows);
  return all;
}

std::vector<GatherCase> gather_probes(const Scope& scope) {
  const std::string dtype = scope.contract.list("dtypes")[0];
  return {{{2}, {{{2, 2}, least_shape(scope, {3}), dtype}}},
          {{3}, {{{2, 2, 2}, least_shape(scope, {4}), dtype}}}};
}

GatherCase random_gather(Draw& draw, const Scope& scope) {
  Scope narrowed;
  if (scope.fixed.contains("rows") && !scope.fixed.contains("world") &&
      !scope.fixed.contains("group")) {
    narrowed = scope;
    narrowed.fixed["world"] = scope.fixed["rows"].size();
  }
  GatherCase c{random_setting(draw, narrowed.fixed.empty() ? scope : narrowed)};
  const int64_t members = c.setting.members();
  c.calls.push_back(random_call(draw, scope, members));
  for (int64_t more = draw.one_in(12) ? draw.uniform(1, 2) : 0; more > 0; --more) {
    switch (draw.uniform(0, 3)) {
      case 0:
        c.calls.push_back({.repeat = true});
        break;
      case 1:
        c.calls.push_back({.keep = draw.uniform(0, members - 1)});
        break;
      case 2:
        c.calls.push_back(GatherCall(c.calls[0]));
        break;
      default:
        c.calls.push_back(random_call(draw, scope, members));
    }
  }
  c.scalar = scope.contract["scalars"] == "yes" &&
             (scope.fixed.value("scalar", Json()) == true || draw.one_in(10));
  for (GatherCall& call : c.calls) {
    if (c.scalar && !call.rows.empty()) call = {Ints(members, 1), {}, call.dtype};
  }
  return c;
}

std::vector<GatherCase> simpler_gathers(const GatherCase& c) {
  std::vector<GatherCase> all = with_a_call_less(c);
  for (const Shrunk& shrunk : fewer_ranks(c.setting)) {
    GatherCase& smaller = all.emplace_back(c);
    smaller.setting = shrunk.setting;
    for (GatherCall& call : smaller.calls) {
      Ints rows;
      for (const int64_t member : shrunk.kept) rows.push_back(call.rows[member]);
      call.rows = rows;
      if (call.keep) call.keep = std::min(*call.keep, std::ssize(rows) - 1);
    }
  }
  for (const Setting& setting : plainer_settings(c.setting)) all.emplace_back(c).setting = setting;
  if (c.scalar) all.emplace_back(c).scalar = false;
  // A stale cache may need the calls to stay alike, so they also shrink together.
  if (c.calls.size() > 1) {
    const size_t start = all.size();
    add_simpler_calls(c, 0, all);
    for (size_t index = start; index < all.size(); ++index) {
      const GatherCall& first = all[index].calls[0];
      for (GatherCall& call : all[index].calls) {
        if (call.rows == c.calls[0].rows) call.rows = first.rows;
        if (call.shape == c.calls[0].shape) call.shape = first.shape;
        if (call.dtype == c.calls[0].dtype) call.dtype = first.dtype;
      }
    }
  }
  for (size_t index = 0; index < c.calls.size(); ++index) add_simpler_calls(c, index, all);
  return all;
}

}  // namespace rankcheck::properties
