#include <rankcheck/properties/shared/rows.h>

namespace rankcheck::properties {

using namespace harness;

ContractKey rows_key() {
  return {"rows", {"any", "nonempty", "equal"}, "the row counts it takes; equal ones are not zero"};
}

Field spread_field(const Scope& scope) {
  const auto empty = [&](const char* name) {
    return Level{name, "empty"}.unless(scope, "rows", {"nonempty", "equal"},
                                       "no rank is ever empty");
  };
  Field field{.name = "rows",
              .meaning = "how the rows are spread over the ranks",
              .levels = {{"equal"},
                         Level{"uneven"}.unless(scope, "rows", {"equal"},
                                                "all ranks always have as many rows"),
                         empty("some-empty"),
                         empty("all-empty")},
              .odds = 1};
  field.levels.back().alone = true;
  return field;
}

Spread spread_of(const Ints& rows) {
  const auto [fewest, most] = std::ranges::minmax(rows);
  if (fewest == 0) return most == 0 ? Spread::kAllEmpty : Spread::kSomeEmpty;
  return fewest == most ? Spread::kEqual : Spread::kUneven;
}

void set_spread(Ints& rows, Spread spread, Draw& draw) {
  const Spread before = spread_of(rows);
  if (before == spread) return;
  const int64_t most = std::max<int64_t>(std::ranges::max(rows), spread == Spread::kUneven ? 2 : 1);
  const int64_t fewest = spread == Spread::kSomeEmpty ? 0 : 1;
  if (spread == Spread::kEqual || spread == Spread::kAllEmpty) {
    std::ranges::fill(rows, spread == Spread::kEqual ? most : 0);
  } else if (before == Spread::kSomeEmpty) {
    for (int64_t& own : rows) own = own == 0 ? 1 : std::max<int64_t>(own, 2);
  } else {
    for (int64_t& own : rows) own = draw.one_in(2) ? most : draw.uniform(fewest, most);
    const int64_t first = draw.uniform(0, std::ssize(rows) - 1);
    rows[first] = fewest;
    rows[(first + draw.uniform(1, std::ssize(rows) - 1)) % rows.size()] = most;
  }
}

void set_most_rows(Ints& rows, int64_t most, Draw& draw) {
  const int64_t before = std::ranges::max(rows);
  for (int64_t& own : rows) {
    if (own == 0) continue;
    own = own == before   ? most
          : most > before ? draw.edgy(1, most - 1, std::ssize(rows))
                          : std::clamp<int64_t>(most - 1, 1, own);
  }
}

std::vector<Ints> simpler_rows(const Ints& rows) {
  std::vector<Ints> all;
  if (spread_of(rows) == Spread::kEqual) {
    for (const int64_t count : towards(rows[0], 1)) all.emplace_back(rows.size(), count);
    return all;
  }
  for (size_t rank = 0; rank < std::min<size_t>(rows.size(), 16); ++rank) {
    Ints counts = rows[rank] == 0 ? Ints{1, 2} : towards(rows[rank], 1);
    if (rows[rank] > 3) counts.insert(counts.begin() + 1, 2);
    for (const int64_t count : counts) all.emplace_back(rows)[rank] = count;
  }
  if (!std::ranges::is_sorted(rows)) std::ranges::sort(all.emplace_back(rows));
  return all;
}

void pin_world_by_rows(Scope& scope) {
  const Json rows = scope.fixed.value("rows", Json());
  if (rows.is_array() && !rows.empty() && !scope.fixed.contains("world") &&
      !scope.fixed.contains("group"))
    scope.fixed["world"] = rows.size();
}

}  // namespace rankcheck::properties
