#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/model/space.h>

#include <ranges>

namespace rankcheck::harness {
namespace {

// How far a value is from the simplest. One below the least, such as no elements, counts as odder
// than the two from the least up.
int64_t complexity(const Field& field, int64_t value) {
  if (field.is_choice()) return value;
  if (!field.range.shrinks) return 0;
  const int64_t above = value - field.range.least;
  return above >= 0 ? 2 * above : 1 - 2 * above;
}

Ints complexities(const Space& space, const std::any& typed) {
  Ints all;
  for (const Field& field : space.fields) all.push_back(complexity(field, field.get(typed)));
  return all;
}

Ints simpler_values(const Field& field, int64_t value) {
  Ints values = field.is_choice() ? field.values() : towards(value, field.range.least);
  // Faults at a remainder come and go as a size falls, so the first few are all tried.
  for (int64_t above = 3; above > 0 && !field.is_choice() && !values.empty(); --above)
    values.insert(values.begin() + 1, field.range.least + above);
  std::erase_if(values,
                [&](int64_t each) { return complexity(field, each) >= complexity(field, value); });
  return values;
}

// Fewer ranks may show a fault only with more data, or with other data.
void add_other_numbers(const Space& space, std::vector<std::any>& cases) {
  Draw plainest;
  for (size_t index = 0, count = cases.size(); index < count; ++index) {
    for (const Field& field : space.fields) {
      if (field.is_choice() || !field.range.shrinks || &field == space.fields.data()) continue;
      const int64_t now = field.get(cases[index]);
      const bool is_seed = field.range.values.empty();
      if (!is_seed && field.range.budget == 0) continue;
      for (const int64_t value :
           is_seed ? Ints{now + 1, now + 2, now + 3} : Ints{now + 1, 2 * now + 2}) {
        if (value > std::min(field.range.high, field.bounds.high)) continue;
        std::any other = cases[index];
        field.set(other, value, plainest);
        cases.push_back(std::move(other));
      }
    }
  }
}

}  // namespace

Level Level::unless(const Scope& scope, const std::string& key, const Names& values,
                    std::string_view condition) const {
  Level level = only_if(!contains(values, scope.contract[key]),
                        fmt::format("{}={} leaves that out", key, scope.contract[key]));
  level.key = key;
  if (!condition.empty()) level.hint = scope.contract.hint(condition, key, values[0]);
  return level;
}

Level Level::among(const Scope& scope, const std::string& key, std::string_view condition) const {
  Names others = scope.contract.list(key);
  Level level = only_if(std::erase(others, name) > 0, "it is not among the contract's " + key);
  level.key = key;
  level.hint = scope.contract.hint(condition, key, fmt::to_string(fmt::join(others, ",")));
  return level;
}

Level Level::only_if(bool possible, const std::string& why_not) const {
  Level level = *this;
  if (!possible && left_out.empty()) level.left_out = why_not;
  return level;
}

Level Level::moot_if(bool is_moot) const {
  Level level = *this;
  level.is_moot = level.is_moot || is_moot;
  return level;
}

Level Level::warns(bool is_unpromised, const std::string& only, int64_t instead) const {
  Level level = *this;
  if (is_unpromised) level.only = only;
  level.instead = instead;
  return level;
}

std::vector<Level> levels_named(const Names& names) {
  std::vector<Level> levels;
  for (const std::string& name : names) levels.push_back({name});
  return levels;
}

Ints Field::values() const {
  Ints all;
  for (int64_t level = 0; level < std::ssize(levels); ++level) {
    if (levels[level].left_out.empty() && !levels[level].is_moot) all.push_back(level);
  }
  if (is_choice()) return all;
  if (bounds.low == bounds.high) return {bounds.low};
  for (const int64_t value : range.values) {
    const int64_t bounded = std::clamp(value, bounds.low, bounds.high);
    if (std::ranges::count(all, bounded) == 0) all.push_back(bounded);
  }
  return all;
}

int64_t Field::usual_value() const {
  if (is_choice() && levels[usual].left_out.empty()) return usual;
  const Ints all = values();
  return all.empty() ? range.least : all[0];
}

int64_t Field::simplest_value() const {
  return is_choice() ? values().at(0) : std::clamp(range.least, bounds.low, bounds.high);
}

std::optional<int64_t> Field::value_named(const Json& pin) const {
  if (!is_choice()) {
    return pin.is_number_integer() ? std::optional(pin.get<int64_t>()) : std::nullopt;
  }
  if (!pin.is_primitive()) return std::nullopt;
  const auto found = std::ranges::find(
      levels, pin.is_string() ? pin.get<std::string>() : to_text(pin), &Level::name);
  return found == levels.end() ? std::nullopt : std::optional<int64_t>(found - levels.begin());
}

std::string Field::name_of(int64_t value) const {
  return is_choice() ? levels[value].name : std::to_string(value);
}

const Field* Space::find(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

std::any Space::build(const Ints& point, const std::vector<Value>& held, Draw& draw) const {
  std::any typed = start;
  for (size_t index = 0; index < fields.size(); ++index)
    fields[index].set(typed, point[index], draw);
  for (const auto& [index, value] : held) {
    if (fields[index].get(typed) != value) fields[index].set(typed, value, draw);
  }
  tidy(typed);
  return typed;
}

std::string Space::outside(const std::any& typed) const {
  for (const Field& field : fields) {
    const int64_t value = field.get(typed);
    const bool is_within = value >= field.bounds.low && value <= field.bounds.high;
    const std::string& why = field.is_choice() ? field.levels[value].left_out : field.bounds.why;
    if (field.is_choice() ? why.empty() : is_within) continue;
    return fmt::format("it has {}={}, and {}", field.name, field.name_of(value), why);
  }
  return "";
}

bool Space::is_costly(const std::any& typed) const {
  return std::ranges::any_of(
      fields, [&](const Field& field) { return field.costly_one_in > 1 && field.get(typed) > 0; });
}

std::vector<Trait> Space::traits(const std::any& typed) const {
  std::vector<Trait> traits;
  for (const Field& field : fields) {
    const int64_t value = field.get(typed);
    if (!field.is_choice() && value == field.range.odd) {
      traits.push_back({field.name + " odd", "", field.range.odd == field.range.least});
    } else if (!field.has_traits || value <= field.simplest_value()) {
      continue;
    } else if (field.is_choice()) {
      const Level& level = field.levels[value];
      traits.push_back(
          {field.name + "=" + (level.trait.empty() ? level.name : level.trait), level.hint});
    } else if (field.hint) {
      traits.push_back({field.name, *field.hint});
    }
  }
  return traits;
}

std::vector<Value> Space::unpromised(const std::any& typed) const {
  std::vector<Value> values;
  for (size_t index = 0; index < fields.size(); ++index) {
    if (!fields[index].is_choice()) continue;
    const Value value{index, fields[index].get(typed)};
    if (!level(value).only.empty()) values.push_back(value);
  }
  return values;
}

std::any Space::without_unpromised(std::any typed) const {
  Draw plainest;
  const std::vector<Value> values = unpromised(typed);
  // From the last, since a field may move those after it.
  for (const Value& each : std::views::reverse(values))
    fields[each.field].set(typed, level(each).instead, plainest);
  return typed;
}

// The first step makes all fields but the world as simple as they go, which settles most faults at
// once. Then comes a step for each field, and last the kind's own.
std::vector<std::any> Space::shrinks(const std::any& typed, size_t step) const {
  Draw plainest;
  std::vector<std::any> all;
  if (step == 0) {
    Ints point;
    for (const Field& field : fields)
      point.push_back(field.range.shrinks ? field.simplest_value() : field.get(typed));
    point[0] = fields[0].get(typed);
    all.push_back(build(point, {}, plainest));
  } else if (step <= fields.size()) {
    const Field& field = fields[step - 1];
    for (const int64_t value : simpler_values(field, field.get(typed)))
      field.set(all.emplace_back(typed), value, plainest);
    if (step == 1) add_other_numbers(*this, all);
  } else {
    all = simpler(typed);
  }
  for (std::any& each : all) tidy(each);
  const Ints now = complexities(*this, typed);
  const std::vector<Value> levels = unpromised(typed);
  std::erase_if(all, [&](const std::any& each) {
    return (step <= fields.size() && complexities(*this, each) >= now) ||
           !std::ranges::includes(levels, unpromised(each));
  });
  return all;
}

Field world_field(int64_t most) {
  Field field{"world", "the number of ranks"};
  field.range = {.low = 1, .common = most, .high = most, .limit = kMaxWorld, .least = 1, .odd = 1};
  for (const int64_t world : {2, 3, 4, 1, 5, 6, 7, 8}) {
    if (world <= most) field.range.values.push_back(world);
  }
  if (most > 8) field.range.large = {most};
  return field;
}

}  // namespace rankcheck::harness
