#include <rankcheck/harness/search/pairs.h>

namespace rankcheck::harness {
namespace {

constexpr int64_t kGainOfAValue = 1000;

}  // namespace

Pairs::Pairs(const Space& space, const std::vector<Ints>& values) : space_(space) {
  for (size_t field = 0; field < values.size(); ++field) {
    for (const int64_t value : values[field]) {
      if (values[field].size() > 1) all_.push_back({field, value});
    }
  }
  std::ranges::sort(all_);
  had_.resize(all_.size() * all_.size());
}

size_t Pairs::position(Value value) const {
  const auto found = std::ranges::lower_bound(all_, value);
  return found != all_.end() && *found == value ? found - all_.begin() : all_.size();
}

bool Pairs::has(Value a, Value b) const {
  const size_t first = position(a);
  const size_t second = position(b);
  return std::max(first, second) == all_.size() || had_[cell(first, second)];
}

bool Pairs::hides_others(Value value) const {
  const Field& field = space_.fields[value.field];
  return (field.is_choice() ? space_.level(value).alone : value.value == field.range.odd) &&
         position(value) < all_.size();
}

std::vector<size_t> Pairs::cells_of(const std::any& typed) const {
  std::vector<size_t> present;
  std::vector<size_t> hiding;
  for (size_t index = 0; index < space_.fields.size(); ++index) {
    const Field& field = space_.fields[index];
    const Value value{index, field.get(typed)};
    if (position(value) == all_.size() || (field.matters && !field.matters(typed))) continue;
    present.push_back(position(value));
    if (hides_others(value)) hiding.push_back(position(value));
  }
  std::vector<size_t> cells;
  for (const size_t a : hiding.empty() ? present : hiding) {
    for (const size_t b : present) {
      if (a <= b || !hiding.empty()) cells.push_back(cell(a, b));
    }
  }
  return cells;
}

int64_t Pairs::gain(const std::any& typed, const std::vector<Value>& wanted) const {
  const std::vector<size_t> cells = cells_of(typed);
  if (std::ranges::count(cells, cell(position(wanted.front()), position(wanted.back()))) == 0)
    return 0;
  int64_t gain = 0;
  for (const size_t each : cells) {
    if (!had_[each]) gain += each / all_.size() == each % all_.size() ? kGainOfAValue : 1;
  }
  return gain;
}

int64_t Pairs::gain(Value value, const std::vector<Value>& chosen) const {
  return (has(value, value) ? 0 : kGainOfAValue) +
         std::ranges::count_if(chosen, [&](Value other) { return !has(value, other); });
}

void Pairs::add(const std::any& typed) {
  for (const size_t each : cells_of(typed)) had_[each] = true;
}

}  // namespace rankcheck::harness
