#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/stratified/case.h>

#include <map>

namespace rankcheck::properties::stratified {

using harness::counted;
using harness::UsageError;

namespace {

// Each sample's group as a little-endian number: every rank gets a copy, and there may be millions.
Json pack_labels(const Case& c) {
  const int width = c.groups() <= 1 << 8 ? 1 : c.groups() <= 1 << 16 ? 2 : 4;
  std::vector<uint8_t> bytes;
  for (const int32_t group : c.group_of) {
    for (int i = 0; i < width; ++i) bytes.push_back(group >> 8 * i);
  }
  return {{"names", c.names},
          {"container", container_names()[static_cast<int>(c.container)]},
          {"width", width},
          {"bytes", Json::binary(std::move(bytes))}};
}

}  // namespace

const Names& strategy_names() {
  static const Names names = {"oversample", "undersample"};
  return names;
}

const Names& container_names() {
  static const Names names = {"list", "array", "tensor"};
  return names;
}

Terms::Terms(const harness::Contract& contract)
    : strategy(contract["strategy"] == "any"
                   ? std::nullopt
                   : std::optional(contract.choice<Strategy>("strategy"))),
      is_even(contract["balance"] == "even"),
      is_ordered(contract["order"] == "ignite"),
      groups_per_batch(contract.integer("groups-per-batch")),
      loop(contract) {}

Case Case::read(const Json& data) {
  static const Names allowed =
      sampler::Plan::with_fields({"labels", "batch_size", "strategy", "container"});
  const harness::Fields fields(data, allowed);
  Case c{.batch_size = fields.integer("batch_size", 1, 1 << 20),
         .strategy = fields.choice_of<Strategy>("strategy", strategy_names()),
         .container = fields.choice_of<Container>("container", container_names())};
  const Json& labels = fields.at("labels");
  if (!labels.is_array() || labels.empty() || std::ssize(labels) > sampler::kMaxSize) {
    throw UsageError(fmt::format("'labels' must be a list of from 1 to {}",
                                 counted(sampler::kMaxSize, "label")));
  }
  std::map<Json, int32_t> numbers;
  for (const Json& label : labels) {
    const bool too_large = label.is_number_unsigned() && label.get<uint64_t>() > INT64_MAX;
    if (!label.is_string() && (!label.is_number_integer() || too_large)) {
      throw UsageError("a label must be an integer or a string, not " +
                       harness::excerpt(harness::to_text(label), 60));
    }
    const auto [entry, is_new] = numbers.try_emplace(label, c.groups());
    if (is_new) {
      c.names.push_back(label);
      c.sizes.push_back(0);
    }
    c.group_of.push_back(entry->second);
    ++c.sizes[entry->second];
  }
  if (c.container != Container::kList && c.has_strings())
    throw UsageError("only a list can hold labels that are strings");
  c.plan = sampler::Plan::read(fields, c.size());
  return c;
}

Json Case::write() const {
  Json labels = Json::array();
  for (const int32_t group : group_of) labels.push_back(names[group]);
  Json data = {{"world", plan.world},
               {"labels", nullptr},
               {"batch_size", batch_size},
               {"strategy", strategy_names()[static_cast<int>(strategy)]},
               {"container", container_names()[static_cast<int>(container)]}};
  plan.write(data);
  data["labels"] = std::move(labels);  // last: an object copies its values whenever it grows
  return data;
}

std::string Case::name(int64_t group) const {
  return harness::excerpt(harness::to_text(names[group]), 40);
}

std::string Case::describe() const {
  std::string labels =
      fmt::format("{} in {}", counted(size(), "label"), counted(groups(), "group"));
  if (size() <= 16) {
    Names each;
    for (const int32_t group : group_of) each.push_back(name(group));
    labels = fmt::format("labels [{}]", fmt::join(each, ", "));
  } else if (groups() <= 8) {
    labels += fmt::format(" of sizes [{}]", fmt::join(sizes, ", "));
  }
  if (container != Container::kList)
    labels += container == Container::kArray ? " as a NumPy array" : " as a tensor";
  return fmt::format("{}, {}, batches of {}{}{}", counted(plan.world, "rank"), labels, batch_size,
                     strategy == Strategy::kOversample ? "" : ", undersample", plan.describe());
}

std::vector<harness::Job> Case::jobs(const Scope& scope) const {
  const auto& terms = scope.as<Terms>();
  const Json task = {
      {"size", size()},
      {"options",
       {{"batch_size", batch_size}, {"strategy", strategy_names()[static_cast<int>(strategy)]}}},
      {"labels", pack_labels(*this)}};
  if (!obstacle(terms).empty()) return {sampler::refusal_job(plan, task, 0)};
  return sampler::plan_jobs(plan, task, size(), share(), scope, terms.loop);
}

std::string Case::obstacle(const Terms& terms) const {
  if (batch_size < due_groups(terms))
    return fmt::format("a batch of {} can't hold {}", batch_size,
                       counted(due_groups(terms), "group"));
  const auto smallest = std::ranges::min_element(sizes);
  if (*smallest >= plan.world) return "";
  return fmt::format("the group {} has {} for {}", name(smallest - sizes.begin()),
                     counted(*smallest, "sample"), counted(plan.world, "rank"));
}

}  // namespace rankcheck::properties::stratified
