#include <rankcheck/properties/shared/rows.h>

#include <numeric>
#include <set>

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

Field coincidence_field(const Scope& scope) {
  const Json pin = scope.fixed.value("rows", Json());
  const bool is_moot = scope.contract["rows"] == "equal" ||
                       scope.pinned("world", scope.max_world) < 3 || pin.is_array() ||
                       pin == "equal" || pin == "all-empty";
  const auto level = [&](const char* name) { return Level{name}.moot_if(is_moot); };
  return {.name = "coincidence",
          .meaning =
              "whether, among unequal rows, the first rank or another has their mean, or the "
              "first and the last have as many",
          .levels = {{"none"}, level("first-is-mean"), level("other-is-mean"), level("ends-alike")},
          .odds = 3,
          .has_traits = false};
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

Coincidence coincidence_of(const Ints& rows) {
  if (std::ranges::min(rows) == std::ranges::max(rows)) return Coincidence::kNone;
  const int64_t total = std::reduce(rows.begin(), rows.end());
  const auto is_mean = [&](int64_t own) { return own * std::ssize(rows) == total; };
  if (is_mean(rows[0])) return Coincidence::kFirstIsMean;
  if (std::ranges::any_of(rows, is_mean)) return Coincidence::kOtherIsMean;
  return rows.front() == rows.back() ? Coincidence::kEndsAlike : Coincidence::kNone;
}

void set_coincidence(Ints& rows, Coincidence coincidence, Draw& draw) {
  auto [fewest, most] = std::ranges::minmax(rows);
  const int64_t last = std::ssize(rows) - 1;
  if (coincidence == Coincidence::kNone || coincidence == coincidence_of(rows) || last < 2 ||
      fewest == most)
    return;
  if (coincidence == Coincidence::kEndsAlike) {
    if (draw.one_in(2)) std::swap(fewest, most);
    std::ranges::fill(rows, most);
    rows[draw.uniform(1, last - 1)] = fewest;
    return;
  }
  // One rank is as far below the mean as another is above it, and the rest have it.
  if ((most - fewest) % 2 == 1) {
    if (fewest > 1) {
      --fewest;
    } else {
      most += most - fewest > 1 ? -1 : 1;
    }
  }
  std::ranges::fill(rows, (fewest + most) / 2);
  if (draw.one_in(2)) std::swap(fewest, most);
  const int64_t one = coincidence == Coincidence::kFirstIsMean ? draw.uniform(1, last - 1) : 0;
  rows[one] = fewest;
  rows[draw.uniform(one + 1, last)] = most;
}

std::vector<Ints> simpler_rows(const Ints& rows) {
  std::vector<Ints> all;
  if (spread_of(rows) == Spread::kEqual) {
    for (const int64_t count : towards(rows[0], 1)) all.emplace_back(rows.size(), count);
    return all;
  }
  // The least counts in the same order keep a coincidence, which a change on one rank would lose.
  std::set<int64_t> distinct(rows.begin(), rows.end());
  distinct.insert(0);
  Ints least;
  for (const int64_t own : rows)
    least.push_back(std::distance(distinct.begin(), distinct.find(own)));
  if (least != rows) all.push_back(least);
  // So does a row more on every rank, which leaves none empty.
  if (spread_of(rows) == Spread::kSomeEmpty && coincidence_of(rows) != Coincidence::kNone) {
    for (int64_t& own : all.emplace_back(least)) ++own;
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
