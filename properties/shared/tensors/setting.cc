#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/shared/tensors/setting.h>
#include <rankcheck/properties/shared/tensors/view.h>

#include <numeric>

namespace rankcheck::properties {
namespace {

using namespace harness;

bool all_same(const Names& names) {
  return std::ranges::count(names, names[0]) == std::ssize(names);
}
bool is_contiguous(const Names& layouts) { return all_same(layouts) && layouts[0] == "contiguous"; }
bool is_subgroup(const Setting& setting) { return setting.members() < setting.world; }

Ints first_ranks(int64_t count) {
  Ints ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

Names random_layouts(Draw& draw, const Names& choices, int64_t members) {
  if (!draw.one_in(3)) return {"contiguous"};
  Names layouts(draw.one_in(2) ? 1 : members);
  for (std::string& layout : layouts) layout = draw.pick(choices);
  return layouts;
}

// The setting with only these ranks, which are numbered anew.
Shrunk keeping(const Setting& setting, const Ints& ranks) {
  Shrunk shrunk{{.world = std::ssize(ranks),
                 .layout = {},
                 .upstream_layout = {},
                 .values = setting.values,
                 .seed = setting.seed}};
  for (int64_t member = 0; member < setting.members(); ++member) {
    const auto found = std::ranges::find(ranks, setting.rank_of(member));
    if (found == ranks.end()) continue;
    shrunk.kept.push_back(member);
    if (!setting.group.empty()) shrunk.setting.group.push_back(found - ranks.begin());
    shrunk.setting.layout.push_back(setting.layout_of(member));
    shrunk.setting.upstream_layout.push_back(setting.upstream_layout_of(member));
  }
  return shrunk;
}

std::string in_words(const Names& layouts) {
  return all_same(layouts) ? layouts[0] : fmt::format("[{}]", fmt::join(layouts, ", "));
}

}  // namespace

std::vector<ContractKey> setting_keys(const Names& dtypes) {
  return {{"layout",
           {"any", "contiguous"},
           "whether inputs and upstream gradients may be transposed, strided or offset views"},
          {.name = "dtypes",
           .values = dtypes,
           .meaning = "the dtypes it takes, with commas between",
           .form = ContractKey::kSet},
          {"groups", {"any", "world"}, "whether it works on subgroups, if it takes a group"}};
}

Names with_setting_fields(Names own) {
  own.insert(own.end(), {"world", "group", "layout", "upstream_layout", "values", "seed"});
  return own;
}

Setting read_setting(const Fields& fields, const Names& styles) {
  Setting setting{fields.integer("world", 1, kMaxWorld)};
  setting.group = fields.integers("group", 0, setting.world - 1, Ints());
  if (std::ranges::adjacent_find(setting.group, std::greater_equal()) != setting.group.end()) {
    throw UsageError("'group' must list its ranks in rising order, each once");
  }
  setting.layout = fields.choices("layout", input_layouts(), setting.members());
  setting.upstream_layout =
      fields.choices("upstream_layout", upstream_layouts(), setting.members());
  setting.values = fields.choice("values", styles, "plain");
  setting.seed = fields.integer("seed", 0, INT32_MAX, 0);
  return setting;
}

void write_setting(const Setting& setting, Json& data) {
  if (!setting.group.empty()) data["group"] = setting.group;
  for (const auto& [name, layouts] :
       {std::pair{"layout", &setting.layout}, {"upstream_layout", &setting.upstream_layout}}) {
    if (!is_contiguous(*layouts))
      data[name] = all_same(*layouts) ? Json(layouts->front()) : Json(*layouts);
  }
  if (setting.values != "plain") data["values"] = setting.values;
  if (setting.seed != 0) data["seed"] = setting.seed;
}

std::string setting_outside(const Setting& setting, const Scope& scope) {
  if (!setting.group.empty() && !scope.takes("group"))
    return "it passes a group, and the subject takes none";
  if (is_subgroup(setting) && scope.contract["groups"] == "world")
    return "it has a subgroup, and groups=world";
  if (!(is_contiguous(setting.layout) && is_contiguous(setting.upstream_layout)) &&
      scope.contract["layout"] == "contiguous") {
    return "it has a view, and layout=contiguous";
  }
  return "";
}

Setting random_setting(Draw& draw, const Scope& scope) {
  Setting setting{scope.pinned("world", draw.world(scope.max_world))};
  if (scope.fixed.contains("group")) {
    setting.group = first_ranks(std::ssize(scope.fixed["group"]));  // only its size matters here
  } else if (scope.takes("group") && draw.one_in(4)) {
    const bool whole = scope.contract["groups"] == "world" || draw.one_in(4);
    for (int64_t rank = 0; rank < setting.world; ++rank) {
      if (whole || !draw.one_in(rank == 0 ? 2 : 4)) setting.group.push_back(rank);
    }
  }
  if (scope.contract["layout"] == "any") {
    setting.layout = random_layouts(draw, input_layouts(), setting.members());
    setting.upstream_layout = random_layouts(draw, upstream_layouts(), setting.members());
  }
  setting.values = draw.pick<std::string>({"wide", "wide", "special", "special", "zeros"});
  setting.seed = draw.uniform(0, 9999);
  return setting;
}

std::vector<Setting> small_groups() {
  return {{2, {0, 1}}, {2, {0}}, {2, {1}}, {3, {0, 1}}, {3, {1, 2}}, {3, {0, 2}}, {4, {1, 2, 3}}};
}

std::vector<Setting> small_layouts(const Names& input_layouts) {
  std::vector<Setting> settings;
  const auto add = [&](Names Setting::* field, const std::string& layout) {
    if (layout == "contiguous") return;
    settings.emplace_back().*field = {layout};
    settings.emplace_back().*field = {"contiguous", layout};
  };
  for (const std::string& layout : input_layouts) add(&Setting::layout, layout);
  for (const std::string& layout : input_layouts) add(&Setting::upstream_layout, layout);
  add(&Setting::upstream_layout, "expanded");
  return settings;
}

std::vector<Shrunk> fewer_ranks(const Setting& setting) {
  std::vector<Shrunk> all;
  if (is_subgroup(setting)) all.push_back(keeping(setting, setting.group));
  for (const int64_t world : towards(setting.world, 1))
    all.push_back(keeping(setting, first_ranks(world)));
  for (int64_t dropped = 0; dropped < std::min<int64_t>(setting.world, 16); ++dropped) {
    Ints ranks = first_ranks(setting.world);
    std::erase(ranks, dropped);
    all.push_back(keeping(setting, ranks));
  }
  std::erase_if(all, [](const Shrunk& shrunk) { return shrunk.kept.empty(); });
  return all;
}

std::vector<Setting> plainer_settings(const Setting& setting) {
  std::vector<Setting> all;
  const auto next = [&]() -> Setting& { return all.emplace_back(setting); };
  if (!setting.group.empty() && !is_subgroup(setting)) next().group.clear();
  for (const auto field : {&Setting::layout, &Setting::upstream_layout}) {
    const Names& layouts = setting.*field;
    if (is_contiguous(layouts)) continue;
    // One layout for all is plainer than a mix, and earlier layouts are plainer than later ones.
    for (const std::string& layout : upstream_layouts()) {
      if (all_same(layouts) && layout == layouts[0]) break;
      next().*field = {layout};
    }
    for (size_t member = 0; member < std::min<size_t>(layouts.size(), 16) && !all_same(layouts);
         ++member) {
      if (layouts[member] != "contiguous") (next().*field)[member] = "contiguous";
    }
  }
  for (const std::string& style : value_styles()) {
    if (style == setting.values) break;
    next().values = style;
  }
  if (setting.seed != 0) next().seed = 0;
  return all;
}

Names plainer_dtypes(const std::string& dtype) {
  return {dtype_names().begin(), std::ranges::find(dtype_names(), dtype)};
}

std::string describe_ranks(const Setting& setting) {
  const std::string ranks = counted(setting.world, "rank");
  return setting.group.empty() ? ranks : fmt::format("{}, group {}", ranks, setting.group);
}

std::string describe_layouts(const Setting& setting) {
  std::string text;
  if (!is_contiguous(setting.layout)) text += ", input " + in_words(setting.layout);
  if (!is_contiguous(setting.upstream_layout))
    text += ", upstream gradient " + in_words(setting.upstream_layout);
  if (setting.values != "plain")
    text += fmt::format(", {} values", setting.values == "zeros" ? "mostly zero" : setting.values);
  return text;
}

void add_traits(const Setting& setting, const std::string& dtype, const Scope& scope,
                std::vector<Trait>& traits) {
  if (setting.world == 1) traits.push_back({"one rank"});
  if (!setting.group.empty()) traits.push_back({"a group is passed"});
  if (is_subgroup(setting)) {
    traits.push_back(
        {"a subgroup", "If it is only ever used on all ranks, say so: --contract groups=world"});
  }
  const char* hint =
      "If it only ever meets contiguous tensors, say so: --contract layout=contiguous";
  if (!is_contiguous(setting.layout)) traits.push_back({"an input view", std::exchange(hint, "")});
  if (!is_contiguous(setting.upstream_layout)) traits.push_back({"an upstream view", hint});
  if (setting.values != "plain") traits.push_back({setting.values + " values"});
  Names others = scope.contract.list("dtypes");
  if (dtype == others[0]) return;
  // Shrinking has tried those before it. An integer type is suspect along with all after it.
  const bool is_float = is_floating(dtype_named(dtype));
  others.erase(std::ranges::find(others, dtype),
               is_float ? std::ranges::find(others, dtype) + 1 : others.end());
  traits.push_back({dtype, fmt::format("If it never gets {}, say so: --contract dtypes={}", dtype,
                                       fmt::join(others, ","))});
}

Job make_job(const Setting& setting, const Json& options, std::vector<Json> calls) {
  Json idle;
  idle["options"] = options;
  if (!setting.group.empty()) idle.emplace("group", setting.group);
  idle.emplace("calls", Json::array());
  Job job{.tasks = std::vector<Json>(setting.world, idle), .rng_seed = setting.seed};
  for (int64_t member = 0; member < setting.members(); ++member) {
    job.tasks[setting.rank_of(member)]["calls"] = std::move(calls[member]);
  }
  return job;
}

Arrays read_arrays(const Fields& fields, const char* name, int64_t count,
                   const std::string& dtype) {
  Arrays tensors;
  if (!fields.has(name)) return tensors;
  if (std::ssize(fields.list(name)) != count) {
    throw UsageError(
        fmt::format("'{}' must hold {}, one for each rank", name, counted(count, "tensor")));
  }
  for (const Json& json : fields.list(name)) {
    try {
      const Array tensor = to_array(json);
      if (name_of(tensor.dtype()) != dtype)
        throw UsageError("its dtype is not the case's, " + dtype);
      tensors.push_back(tensor);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}[{}]: {}", name, tensors.size(), error.what()));
    }
  }
  return tensors;
}

void write_arrays(const Arrays& tensors, const char* name, Json& data) {
  for (const Array& tensor : tensors) data[name].push_back(with_data(tensor));
}

}  // namespace rankcheck::properties
