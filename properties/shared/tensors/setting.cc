#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/shared/tensors/setting.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

// One name for all members, or a list of them.
Json names_of(const std::vector<Layout>& layouts) {
  Names names;
  for (const Layout layout : layouts) names.push_back(upstream_layouts()[static_cast<int>(layout)]);
  return std::ranges::count(names, names[0]) == std::ssize(names) ? Json(names[0]) : Json(names);
}

std::string in_words(const char* what, const std::vector<Layout>& layouts) {
  const Json names = names_of(layouts);
  if (names == "contiguous") return "";
  return names.is_string() ? fmt::format(", {} {}", what, names.get<std::string>())
                           : fmt::format(", {} [{}]", what, fmt::join(names.get<Names>(), ", "));
}

std::string mode_in_words(const Setting& setting) {
  switch (setting.mode) {
    case GradMode::kGrad:
      return "";
    case GradMode::kUntracked:
      return ", no input needs a gradient";
    case GradMode::kBackward:
      return ", with a backward pass";
    case GradMode::kSomeUntracked:
    case GradMode::kSomeUntrackedBackward:
      return fmt::format(", rank {}'s input needs no gradient{}",
                         setting.rank_of(setting.untracked),
                         setting.mode == GradMode::kSomeUntracked ? "" : ", with a backward pass");
    default:
      return ", under " + grad_modes()[static_cast<int>(setting.mode)];
  }
}

}  // namespace

const Names& grad_modes() {
  static const Names modes = {"grad",           "no_grad",  "untracked",
                              "some-untracked", "backward", "some-untracked-backward",
                              "inference_mode", "autocast"};
  return modes;
}

CallTerms::CallTerms(const Contract& contract, bool tracks, bool has_gradient)
    : tracks(tracks),
      has_gradient(has_gradient),
      keeps_upstream(contract["upstream"] == "kept"),
      all_ranks_call(contract["callers"] == "all") {}

Manner::Manner(const Setting& setting, const CallTerms& terms, bool is_first, Dtype dtype)
    : mode(is_first ? setting.mode : GradMode::kGrad) {
  using enum GradMode;
  if (is_first && setting.has_untracked()) untracked = setting.untracked;
  tracks = is_floating(dtype) && mode != kUntracked && mode != kInference &&
           (terms.tracks || mode == kBackward || untracked >= 0);
  backward = tracks && (mode == kBackward ||
                        (terms.has_gradient && mode != kNoGrad && mode != kSomeUntracked));
}

void Manner::write(int64_t member, Json& call) const {
  using enum GradMode;
  if (mode == kNoGrad || mode == kInference || mode == kAutocast)
    call.emplace("mode", grad_modes()[static_cast<int>(mode)]);
  if (tracks && member != untracked) call.emplace("track", true);
}

std::vector<ContractKey> setting_keys() {
  return {{"layout",
           {"any", "contiguous"},
           "whether inputs and upstream gradients may be transposed, strided or offset views"},
          {.name = "dtypes",
           .values = dtype_names(),
           .meaning = "the dtypes it takes, with commas between",
           .form = ContractKey::kSet},
          {"groups", {"any", "world"}, "whether it works on subgroups, if it takes a group"}};
}

std::vector<ContractKey> call_keys() {
  return {{"upstream",
           {"kept", "overwritten"},
           "whether backward may change the gradient that it is given"},
          {"callers",
           {"members", "all"},
           "whether ranks outside a subgroup call it too; their results are not judged"},
          {"modes",
           {"any", "all", "plain", "grad"},
           "a fault under autocast or inference mode, or in a backward pass that was not promised, "
           "is: a "
           "warning; a failure; not tried; not tried, and nor are no_grad and inputs that need no "
           "gradient"}};
}

Names with_setting_fields(Names own) {
  own.insert(own.end(), {"world", "group", "layout", "upstream_layout", "values", "seed", "mode",
                         "untracked", "after_another"});
  return own;
}

Setting read_setting(const Fields& fields) {
  const int64_t world = fields.integer("world", 1, kMaxWorld);
  Setting setting{world, fields.integers("group", 0, world - 1, Ints())};
  if (std::ranges::adjacent_find(setting.group, std::greater_equal()) != setting.group.end()) {
    throw UsageError("'group' must list its ranks in rising order, each once");
  }
  const auto read_layouts = [&](const char* name, const Names& choices,
                                std::vector<Layout>& layouts) {
    if (!fields.has(name)) return;
    std::ranges::transform(
        fields.choices(name, choices, layouts.size()), layouts.begin(),
        [&](const std::string& each) { return static_cast<Layout>(index_of(choices, each)); });
  };
  read_layouts("layout", input_layouts(), setting.layout);
  read_layouts("upstream_layout", upstream_layouts(), setting.upstream_layout);
  setting.values = fields.choice_of<Style>("values", value_styles());
  setting.seed = fields.integer("seed", 0, INT32_MAX, 0);
  setting.mode = fields.choice_of<GradMode>("mode", grad_modes());
  setting.untracked = fields.integer("untracked", 0, setting.members() - 1, 0);
  setting.after_another = fields.boolean("after_another", false) && setting.is_subgroup();
  return setting;
}

void write_setting(const Setting& setting, Json& data) {
  if (!setting.group.empty()) data["group"] = setting.group;
  if (setting.after_another) data["after_another"] = true;
  for (const auto& [name, layouts] :
       {std::pair{"layout", &setting.layout}, {"upstream_layout", &setting.upstream_layout}}) {
    if (std::ranges::max(*layouts) != Layout::kContiguous) data[name] = names_of(*layouts);
  }
  if (setting.values != Style::kPlain)
    data["values"] = value_styles()[static_cast<int>(setting.values)];
  if (setting.seed != 0) data["seed"] = setting.seed;
  if (setting.mode != GradMode::kGrad) data["mode"] = grad_modes()[static_cast<int>(setting.mode)];
  if (setting.has_untracked()) data["untracked"] = setting.untracked;
}

std::string describe_ranks(const Setting& setting) {
  const std::string ranks = counted(setting.world, "rank");
  if (setting.after_another)
    return fmt::format("{}, group {} after group {}", ranks, setting.group, other_group(setting));
  return setting.group.empty() ? ranks : fmt::format("{}, group {}", ranks, setting.group);
}

std::string describe_looks(const Setting& setting) {
  std::string text =
      in_words("input", setting.layout) + in_words("upstream gradient", setting.upstream_layout);
  if (setting.values != Style::kPlain) {
    text += fmt::format(", {} values", setting.values == Style::kZeros
                                           ? "mostly zero"
                                           : value_styles()[static_cast<int>(setting.values)]);
  }
  return text + mode_in_words(setting);
}

Ints other_group(const Setting& setting) {
  Ints group = setting.group;
  int64_t outsider = 0;
  while (std::ranges::count(group, outsider) > 0) ++outsider;
  group.back() = outsider;
  std::ranges::sort(group);
  return group;
}

Job make_job(const Setting& setting, const Json& options, std::vector<Json> calls,
             bool all_ranks_call) {
  Json outsider;
  outsider["options"] = options;
  if (!setting.group.empty()) outsider.emplace("group", setting.group);
  outsider.emplace("calls", all_ranks_call && setting.is_subgroup() ? calls[0] : Json::array());
  Job job{.tasks = std::vector<Json>(setting.world, outsider),
          .rng_seed = setting.seed,
          .apart = setting.mode >= GradMode::kInference};
  for (int64_t member = 0; member < setting.members(); ++member) {
    job.tasks[setting.rank_of(member)]["calls"] = std::move(calls[member]);
  }
  return job;
}

Names hint_at_callers(const Setting& setting, const Trial& trial) {
  const Contract& contract = trial.scope.contract;
  if (!setting.is_subgroup() || trial.observation.back().culprit || contract["callers"] == "all")
    return {};
  return {contract.hint("the ranks outside the group call it too", "callers", "all")};
}

Jobs probes_for_dicts(const Trial& study, Job plain) {
  if (study.scope.described("takes_dicts") != true || study.jobs.size() > 1) return {};
  plain.role = Role::kProbe;
  if (study.jobs.empty()) return {plain};
  if (!study.observation[0].any(Ending::kRaised)) return {};
  for (Json& task : plain.tasks) task["as_dict"] = true;
  return {plain};
}

void refuse_dict_subject(const Trial& study) {
  // One that only hands a dict back has not worked on it.
  const auto has_worked = [](const RankRecord& rank) {
    return rank.result.contains("communicated");
  };
  if (study.observation.size() < 2 || !std::ranges::all_of(study.observation[1].ranks, has_worked))
    return;
  throw UsageError(
      "the subject takes a dict of tensors, and this kind gives it one tensor. Check a wrapper, "
      "such as\n\n"
      "    def subject(tensor):\n        return your_function({\"x\": tensor})[\"x\"]\n");
}

Arrays read_arrays(const Fields& fields, const char* name, int64_t count, Dtype dtype) {
  Arrays tensors;
  if (!fields.has(name)) return tensors;
  if (std::ssize(fields.list(name)) != count) {
    throw UsageError(
        fmt::format("'{}' must hold {}, one for each rank", name, counted(count, "tensor")));
  }
  for (const Json& json : fields.list(name)) {
    try {
      const Array tensor = to_array(json);
      if (tensor.dtype() != dtype)
        throw UsageError("its dtype is not the case's, " + name_of(dtype));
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
