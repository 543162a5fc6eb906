#include <rankcheck/harness/search/pairs.h>

namespace rankcheck::harness {
namespace {

constexpr int64_t kGainOfAValue = 1000;

}  // namespace

Pairs::Pairs(const Space& space, const std::vector<Ints>& values) : space_(space) {
  for (const Ints& each : values) {
    starts_.push_back(all_.size());
    if (each.size() > 1) all_.insert(all_.end(), each.begin(), each.end());
  }
  starts_.push_back(all_.size());
  had_.resize(all_.size() * all_.size());
}

size_t Pairs::position(Value value) const {
  for (size_t at = starts_[value.field]; at < starts_[value.field + 1]; ++at) {
    if (all_[at] == value.value) return at;
  }
  return all_.size();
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

int64_t Pairs::gain(Value value, const std::vector<size_t>& chosen) const {
  const size_t own = position(value);
  return (has(own, own) ? 0 : kGainOfAValue) +
         std::ranges::count_if(chosen, [&](size_t other) { return !has(own, other); });
}

void Pairs::add(const std::any& typed) {
  for (const size_t each : cells_of(typed)) had_[each] = true;
}

}  // namespace rankcheck::harness
