// The table of properties.h.
#include <fmt/format.h>
#include <rankcheck/properties/shared/samplers/epochs.h>
#include <rankcheck/properties/stratified/parts.h>

#include <map>

namespace rankcheck::properties::stratified {
namespace {

// With more groups than twice this, only this many of the largest and of the smallest are shown.
constexpr size_t kRowsAtEachEnd = 15;

struct Row {
  std::string group;
  int64_t samples = 0;
  int64_t draws = 0;
  int64_t never_drawn = 0;
};

// "Cat" beside "cat" is more often a slip than another class.
std::string look_alikes(const Case& c) {
  std::map<std::string, int64_t> seen;
  for (int64_t group = 0; group < c.groups(); ++group) {
    if (!c.names[group].is_string()) continue;
    std::string key = c.names[group];
    if (key.ends_with('.')) key.pop_back();
    for (char& letter : key) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
    const auto [other, is_new] = seen.emplace(key, group);
    if (is_new || key.size() < 2) continue;
    return fmt::format("The labels {} and {} look alike, and count as two groups.",
                       c.name(other->second), c.name(group));
  }
  return "";
}

std::string draw_table(const Case& c, const sampler::Epoch& epoch) {
  std::vector<Row> rows;
  for (int64_t group = 0; group < c.groups(); ++group) {
    const Json& name = c.names[group];
    rows.push_back(
        {name.is_string() ? harness::excerpt(name.get<std::string>(), 40) : c.name(group),
         c.sizes[group]});
  }
  const auto draws = epoch.draws(c.size());
  for (int64_t sample = 0; sample < c.size(); ++sample) {
    rows[c.group_of[sample]].draws += draws[sample];
    rows[c.group_of[sample]].never_drawn += draws[sample] == 0 ? 1 : 0;
  }
  std::ranges::stable_sort(rows, std::greater(), &Row::samples);

  size_t width = 5;
  for (const Row& row : rows) width = std::max(width, row.group.size());
  std::string table = fmt::format(
      "With {}, a rank yields {}. Draws by group, over all ranks:\n  {:{}}  {:>10}  {:>10}  {:>10} "
      " {:>11}",
      c.describe(), epoch.ranks[0].counted(epoch.ranks[0].items()), "group", width, "samples",
      "draws", "per sample", "never drawn");
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i == kRowsAtEachEnd && rows.size() > 2 * kRowsAtEachEnd) {
      i = rows.size() - kRowsAtEachEnd;
      table += "\n  and " + harness::counted(i - kRowsAtEachEnd, "more group");
    }
    const Row& row = rows[i];
    table +=
        fmt::format("\n  {:{}}  {:>10}  {:>10}  {:>10.2f}  {:>11}", row.group, width, row.samples,
                    row.draws, static_cast<double>(row.draws) / row.samples, row.never_drawn);
  }
  return table;
}

}  // namespace

Names tabulate_draws(const harness::Trial& trial) {
  const auto& c = trial.c.as<Case>();
  const auto& terms = trial.scope.as<Terms>();
  Names notes;
  if (c.obstacle(terms).empty()) {
    const sampler::Epochs epochs(trial, c.plan, c.size(), terms.loop);
    if (!epochs.all[0].cut()) notes.push_back(draw_table(c, epochs.all[0]));
  }
  const auto smallest = std::ranges::min_element(c.sizes);
  if (trial.scope.fixed.contains("labels") && !trial.scope.fixed.contains("world") &&
      *smallest < trial.scope.max_world) {
    notes.push_back(
        fmt::format("The group {} has {}, so no more ranks than that can be served or were tried.",
                    c.name(smallest - c.sizes.begin()), harness::counted(*smallest, "sample")));
  }
  if (std::string note = look_alikes(c); !note.empty()) notes.push_back(std::move(note));
  return notes;
}

}  // namespace rankcheck::properties::stratified
