// The functions of case.h that make and shrink cases.
#include <fmt/format.h>
#include <rankcheck/properties/stratified/case.h>

#include <algorithm>
#include <numeric>

namespace rankcheck::properties::stratified {
namespace {

using harness::Draw;
using harness::towards;
using sampler::with;

const Names kWords = {"cat",      "dog",  "bird", "fish", "horse", "café",
                      "sea lion", "frog", "ship", "10",   "9",     ""};

Json forced(const Scope& scope) {
  const std::string& strategy = scope.contract["strategy"];
  return sampler::forced_fields(scope, {{"seed", 0},
                                        {"epoch", 0},
                                        {"batch_size", 1},
                                        {"strategy", strategy == "any" ? "oversample" : strategy}});
}

Json in_runs(const Ints& sizes, bool words = false) {
  Json labels = Json::array();
  for (size_t group = 0; group < sizes.size(); ++group) {
    for (int64_t i = 0; i < sizes[group]; ++i)
      labels.push_back(words ? Json(kWords[group]) : Json(group));
  }
  return labels;
}

void add_both(const Scope& scope, int64_t world, const Json& labels, int64_t batch_size,
              const Json& more, std::vector<Json>& cases) {
  for (const char* strategy : {"oversample", "undersample"}) {
    const Json plain = {{"world", world},
                        {"labels", labels},
                        {"batch_size", batch_size},
                        {"strategy", strategy},
                        {"epochs", 4}};
    cases.push_back(with(with(plain, more), forced(scope)));
  }
}

// The groups of labels that the user has pinned.
Case pinned_labels(const Scope& scope) {
  return Case::read({{"world", 1}, {"labels", scope.fixed["labels"]}, {"batch_size", 1}});
}

// The labels are left out, since the search writes them in.
std::vector<Json> cases_for_pinned_labels(const Scope& scope) {
  const Case c = pinned_labels(scope);
  std::vector<Json> cases;
  for (const int64_t batch_size :
       {std::max<int64_t>(2 * c.groups(), std::min<int64_t>(32, c.size() / 4)), c.groups() + 1}) {
    for (const int64_t world : {2, 3, 1}) {
      add_both(scope, std::min({world, std::ranges::min(c.sizes), scope.max_world}), nullptr,
               batch_size, {{"epochs", nullptr}}, cases);
    }
  }
  return cases;
}

Json draw_labels(Draw& draw, const Ints& sizes, const Scope& scope) {
  const bool any = scope.contract["labels"] == "any";
  const bool words = any && std::ssize(sizes) <= std::ssize(kWords) && draw.one_in(3);
  const int64_t first = draw.one_in(2) ? 0 : draw.uniform(any ? -3 : 0, 300);
  const int64_t gap = draw.one_in(2) ? 1 : draw.uniform(2, 9);
  Json labels = in_runs(sizes);
  for (Json& label : labels) {
    const auto group = label.get<int64_t>();
    label = words ? Json(kWords[(group + first + 3) % kWords.size()]) : Json(first + gap * group);
  }
  if (draw.one_in(4)) return labels;
  for (int64_t i = std::ssize(labels) - 1; i > 0; --i)
    std::swap(labels[i], labels[draw.uniform(0, i)]);
  return labels;
}

// The case with only the first sizes[g] samples of each group g.
Json cut_to(const Json& data, const Case& c, Ints sizes) {
  Json labels = Json::array();
  for (const int32_t group : c.group_of) {
    if (sizes[group]-- > 0) labels.push_back(c.names[group]);
  }
  return with(data, {{"labels", labels}});
}

void shrink_groups(const Json& data, const Case& c, std::vector<Json>& smaller) {
  for (const int64_t world : towards(c.plan.world, 1)) {
    Ints sizes = c.sizes;
    for (int64_t& size : sizes)
      size = std::max<int64_t>(
          1, size / c.plan.world * world + std::min(size % c.plan.world, world - 1));
    smaller.push_back(with(cut_to(data, c, sizes), {{"world", world}}));
  }
  for (const int64_t most : towards(std::ranges::max(c.sizes), 1))
    smaller.push_back(cut_to(data, c, Ints(c.groups(), most)));
  for (int64_t group = 0; group < std::min<int64_t>(c.groups(), 12); ++group) {
    Ints sizes = c.sizes;
    sizes[group] = 0;
    smaller.push_back(
        with(cut_to(data, c, sizes),
             {{"batch_size", c.batch_size - std::max<int64_t>(1, c.batch_size / c.groups())}}));
    for (const int64_t size : towards(c.sizes[group], 0)) {
      sizes[group] = size;
      smaller.push_back(cut_to(data, c, sizes));
    }
  }
}

}  // namespace

std::string outside(const Json& data, const Scope& scope) {
  const Case c = Case::read(data);
  if (scope.contract["labels"] == "integers" && (c.has_strings() || c.container != "list")) {
    return "labels=integers leaves out all but lists of integers";
  }
  if (scope.contract["labels"] == "integers" && std::ranges::min(c.names) < 0)
    return "labels=integers leaves out negative labels";
  if (c.container != "list" && !scope.takes(c.container))
    return fmt::format("the subject can't be given labels in a {}", c.container);
  if (c.obstacle().empty() && c.share() * c.plan.world > sampler::kMaxSize &&
      c.strategy == "oversample") {
    return fmt::format("an oversampled epoch would pass the limit of {}",
                       harness::counted(sampler::kMaxSize, "draw"));
  }
  return sampler::conflict_with(forced(scope), data, scope);
}

std::vector<Json> small_cases(const Scope& scope) {
  if (scope.fixed.contains("labels")) return cases_for_pinned_labels(scope);
  std::vector<Json> cases;
  const Json plain = Json::object();
  const std::vector<Ints> small = {{1},    {2},    {1, 1}, {3},    {2, 1},    {1, 1, 1}, {2, 2},
                                   {3, 1}, {3, 2}, {2, 3}, {4, 2}, {2, 2, 2}, {4, 3}};
  for (const Ints& sizes : small) {
    const int64_t groups = std::ssize(sizes);
    for (const int64_t world : {2, 1}) {
      for (const int64_t batch_size : {groups, groups + 1, groups - 1}) {
        const bool possible = batch_size >= groups && std::ranges::min(sizes) >= world;
        if (!possible && &sizes > &small[5]) continue;
        add_both(scope, world, in_runs(sizes), batch_size,
                 batch_size == groups ? Json{{"epochs", sampler::kLongRun}} : plain, cases);
      }
    }
  }
  for (const Ints& sizes : {Ints{2, 2}, Ints{4, 4, 4}, Ints{6, 4, 5, 4, 7}}) {
    add_both(scope, 2, in_runs(sizes, true), std::ssize(sizes) + 1, plain, cases);
  }
  for (const char* container : {"array", "tensor"})
    add_both(scope, 2, in_runs({2, 2}), 2, {{"container", container}}, cases);
  // The least sizes at which orders can be compared, and one past 10 bits.
  add_both(scope, 2, in_runs({41, 38}), 2, plain, cases);
  add_both(scope, 1, in_runs({257, 300}), 2, plain, cases);
  add_both(scope, 3, in_runs({1025, 7, 100}), 32, plain, cases);
  return cases;
}

Json random_case(Draw& draw, const Scope& scope) {
  int64_t world = scope.pinned("world", draw.world(scope.max_world));
  Json data = {{"world", world}, {"strategy", draw.one_in(2) ? "oversample" : "undersample"}};
  Ints sizes;
  if (scope.fixed.contains("labels")) {
    sizes = pinned_labels(scope).sizes;
    data["world"] = world = std::min(world, std::ranges::min(sizes));
  } else {
    const bool large = draw.one_in(10);
    const int64_t most_groups = scope.pinned("batch_size", forced(scope).value("batch_size", 33));
    sizes.resize(
        draw.edgy(1, std::clamp<int64_t>(most_groups, 1, draw.one_in(10) ? 33 : 5), world));
    for (int64_t& size : sizes)
      size = draw.edgy(world, large ? world + 2100 / std::ssize(sizes) : 5 * world + 3, world);
    if (world > 1 && draw.one_in(20))
      sizes[draw.uniform(0, std::ssize(sizes) - 1)] = draw.uniform(1, world - 1);
    data["labels"] = draw_labels(draw, sizes, scope);
    if (draw.one_in(4)) data["container"] = draw.one_in(2) ? "array" : "tensor";
  }
  const int64_t groups = std::ssize(sizes);
  const bool too_small = !scope.fixed.contains("labels") && draw.one_in(20);
  data["batch_size"] =
      too_small ? draw.uniform(1, groups)
                : draw.edgy(groups, draw.one_in(10) ? groups + 129 : 3 * groups + 1, groups);
  sampler::draw_plan(data, std::reduce(sizes.begin(), sizes.end()), draw);
  data["stop_after"] = data["stop_after"].get<int64_t>() / data["batch_size"].get<int64_t>();
  return with(data, forced(scope));
}

std::vector<Json> shrinks(const Json& data) {
  const Case c = Case::read(data);
  std::vector<Json> smaller;
  const auto add = [&](const Json& changes) { smaller.push_back(with(data, changes)); };
  for (const int64_t world : towards(c.plan.world, 1)) add({{"world", world}});
  // More labels than any generated case has are the user's own, and stay as they are.
  if (c.size() > 20'000) return smaller;
  shrink_groups(data, c, smaller);
  for (const int64_t size : towards(c.batch_size, 1)) add({{"batch_size", size}});
  for (const int64_t each : towards(c.batch_size / c.groups(), 0))
    add({{"batch_size", each * c.groups() + c.batch_size % c.groups()}});
  add({{"container", "list"}});
  add({{"labels", in_runs(c.sizes)}});
  add({{"labels", c.group_of}});
  add({{"strategy", "oversample"}});
  sampler::shrink_plan(data, smaller);
  return smaller;
}

std::vector<Json> probes(const Scope& scope) {
  if (scope.takes("strategy")) return {};
  const int64_t batch_size = forced(scope).value("batch_size", 2);
  std::vector<Json> cases;
  add_both(scope, 2, in_runs({12 * batch_size, 4 * batch_size}), batch_size, {{"epochs", 1}},
           cases);
  cases.pop_back();
  return cases;
}

}  // namespace rankcheck::properties::stratified
