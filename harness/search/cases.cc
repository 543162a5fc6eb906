#include <rankcheck/harness/process/peer.h>
#include <rankcheck/harness/search/cases.h>

namespace rankcheck::harness {
namespace {

// For one aim: how many cases are compared, and how many may be built to find those.
constexpr size_t kRivals = 4;
constexpr int kMaxBuilds = 40;
constexpr int kFirstAttempts = 3000;
constexpr size_t kMaxNumbers = 10;
// A larger number is a seed or a mask, and no size.
constexpr int64_t kLargestNumber = int64_t{1} << 30;

std::vector<Value> pins_of(const Space& space, const Scope& scope) {
  std::vector<Value> pins;
  for (size_t index = 0; index < space.fields.size(); ++index) {
    const Field& field = space.fields[index];
    if (!scope.fixed.contains(field.name)) continue;
    const auto value = field.value_named(scope.fixed[field.name]);
    if (!value) continue;
    // A number that is out of range is still written over the case, whose kind then refuses it.
    const Range& range = field.range;
    pins.push_back({index, field.is_choice()
                               ? *value
                               : std::clamp(*value, range.low, std::max(range.high, range.limit))});
  }
  return pins;
}

std::vector<Ints> values_to_try(const Space& space, const std::vector<Value>& pins) {
  std::vector<Ints> values;
  for (const Field& field : space.fields) values.push_back(field.values());
  for (const Value& pin : pins) values[pin.field] = {pin.value};
  return values;
}

}  // namespace

Cases::Cases(const CaseRunner& runner, uint64_t seed)
    : runner_(runner),
      space_(runner.space()),
      draw_(seed),
      pins_(pins_of(space_, runner.scope())),
      values_(values_to_try(space_, pins_)),
      pairs_(space_, values_),
      first_(space_.first_cases ? space_.first_cases(draw_) : std::vector<Json>()) {
  std::vector<Aim> later;
  aims_.push_back({.number = 0});
  aim_at_values();
  aim_at_numbers(later);
  aim_at_pairs();
  aims_.insert(aims_.end(), later.begin(), later.end());
  aim_at_sweeps();
  set_costly_aims_apart();
}

void Cases::set_costly_aims_apart() {
  for (size_t index = 0; index < values_.size(); ++index) {
    if (space_.fields[index].costly_one_in > 1 && values_[index].size() > 1) costly_field_ = index;
  }
  const auto is_costly = [&](const Aim& aim) {
    return std::ranges::any_of(
        aim.values, [&](Value each) { return each.field == costly_field_ && each.value > 0; });
  };
  std::ranges::copy_if(aims_, std::back_inserter(costly_aims_), is_costly);
  std::erase_if(aims_, is_costly);
}

void Cases::aim_at_values() {
  for (size_t field = 0; field < values_.size(); ++field) {
    for (const int64_t value : values_[field]) aims_.push_back({{{field, value}}});
  }
  for (size_t field = 0; field < values_.size(); ++field) {
    for (const int64_t size : space_.fields[field].range.large) {
      if (values_[field].size() > 1 && size <= space_.fields[field].bounds.high)
        aims_.push_back({{{field, size}}, 0});
    }
  }
}

void Cases::aim_at_pairs() {
  const auto is_paired = [&](Value value) {
    return !space_.fields[value.field].is_choice() || !space_.level(value).alone;
  };
  std::vector<Value> all;
  for (size_t field = 0; field < values_.size(); ++field) {
    for (const int64_t value : values_[field]) {
      if (is_paired({field, value})) all.push_back({field, value});
    }
  }
  for (const Value& a : all) {
    for (const Value& b : all) {
      if (a.field < b.field) aims_.push_back({{a, b}});
    }
  }
}

// Shuffled, so that a search that ends among them is still even.
void Cases::aim_at_sweeps() {
  const int64_t first = std::ssize(aims_);
  const auto [fewest, most] = std::ranges::minmax(values_[0]);
  for (size_t index = 1; index < values_.size(); ++index) {
    const Field& field = space_.fields[index];
    if (values_[index].size() == 1) continue;
    const int64_t last = std::min(field.range.sweep, field.bounds.high);
    for (int64_t size = std::max(field.range.low, field.bounds.low); size <= last; ++size) {
      for (int64_t world = std::max(fewest, std::min<int64_t>(2, most)); world <= most; ++world)
        aims_.push_back({.values = {{0, world}, {index, size}}, .is_swept = true});
    }
  }
  for (int64_t at = std::ssize(aims_) - 1; at > first; --at)
    std::swap(aims_[at], aims_[draw_.uniform(first, at)]);
}

// One above a threshold is where most faults lie, so those get the budget first.
void Cases::aim_at_numbers(std::vector<Aim>& later) {
  std::vector<Value> varied;
  for (size_t index = 0; index < values_.size(); ++index) {
    const Field& field = space_.fields[index];
    for (const int64_t level : values_[index]) {
      if (field.each_with_sizes && level != field.with_sizes.value_or(field.usual_value()))
        varied.push_back({index, level});
    }
  }
  bool is_first_size = true;
  for (size_t index = 0; index < values_.size(); ++index) {
    const Field& field = space_.fields[index];
    if (field.range.budget == 0 || values_[index].size() == 1) continue;
    std::map<int64_t, int64_t> numbers;  // by the size that each stands for
    for (const int64_t number : runner_.scope().described("numbers")) {
      if (number <= field.range.common || number > std::min(kLargestNumber, field.bounds.high))
        continue;
      if (is_first_size) untried_numbers_.insert(number);
      // Too many for elements, it may well count the bytes of float32.
      const int64_t size = number >= field.range.limit && number % 1024 == 0 ? number / 4 : number;
      if (size <= field.range.limit && numbers.size() < kMaxNumbers) numbers[size] = number;
    }
    int64_t budget = field.range.budget;
    const auto aim = [&](auto& aims, const Ints& offsets, const std::vector<Value>& others) {
      for (const auto& [size, number] : numbers) {
        for (const int64_t offset : offsets) {
          if (size > budget) return;
          budget -= size;
          aims.push_back({others, number});
          aims.back().values.push_back({index, size + offset});
        }
      }
    };
    aim(aims_, {1, 0, -1}, {});
    if (!std::exchange(is_first_size, false)) continue;
    for (const Ints& offsets : {Ints{1}, Ints{0, -1}}) {
      for (const Value& level : varied) aim(later, offsets, {level});
    }
  }
}

void Cases::retire(Value value) {
  if (values_[value.field].size() > 1) std::erase(values_[value.field], value.value);
}

Ints Cases::untried_numbers() const { return {untried_numbers_.begin(), untried_numbers_.end()}; }

bool Cases::is_wanted(const Aim& aim) const {
  if (aim.is_swept) return true;
  if (aim.number) return aim.values.empty() || aim.values.back().value < too_large_;
  const auto is_left = [&](Value each) {
    return std::ranges::count(values_[each.field], each.value) > 0;
  };
  return !pairs_.has(aim.values.front(), aim.values.back()) &&
         std::ranges::all_of(aim.values, is_left);
}

int64_t Cases::random_value(size_t index, int64_t world) {
  const Field& field = space_.fields[index];
  const Ints& values = values_[index];
  if (values.size() == 1) return values[0];
  if (field.is_choice()) {
    const int64_t level = draw_.one_in(field.odds) ? draw_.pick(values) : field.usual_value();
    return field.levels[level].alone && !draw_.one_in(5) ? field.usual_value() : level;
  }
  const Range& range = field.range;
  if (index == 0) return std::max(range.low, draw_.world(range.high));
  const int64_t most = draw_.one_in(20) ? range.high : range.common;
  return std::clamp(draw_.edgy(range.low, most, world), field.bounds.low, field.bounds.high);
}

Ints Cases::usual_point(const Aim& aim) const {
  Ints point;
  for (const Field& field : space_.fields) {
    const bool has_own = !aim.values.empty() && field.with_sizes;
    point.push_back(has_own ? std::clamp(*field.with_sizes, field.bounds.low, field.bounds.high)
                            : field.usual_value());
  }
  return point;
}

Ints Cases::random_point() {
  Ints point;
  for (size_t field = 0; field < values_.size(); ++field)
    point.push_back(random_value(field, field == 0 ? 0 : point[0]));
  return point;
}

Ints Cases::greedy_point(const Aim& aim) {
  Ints point = random_point();
  std::vector<size_t> chosen;
  for (const Value& each : aim.values) chosen.push_back(pairs_.position(each));
  const auto first = static_cast<size_t>(draw_.uniform(0, std::ssize(point) - 1));
  for (size_t turn = 0; turn < point.size(); ++turn) {
    const size_t field = (first + turn) % point.size();
    if (std::ranges::count(aim.values, field, &Value::field) > 0) continue;
    const auto worth = [&](int64_t value) {
      return pairs_.hides_others({field, value}) ? -1 : pairs_.gain({field, value}, chosen);
    };
    int64_t best = worth(point[field]);
    for (const int64_t value : values_[field]) {
      if (const int64_t own = worth(value); own > best) {
        best = own;
        point[field] = value;
      }
    }
    chosen.push_back(pairs_.position({field, point[field]}));
  }
  return point;
}

std::any Cases::build(Ints point, const Aim& aim) {
  if (costly_field_) {
    const Range& range = space_.fields[*costly_field_].range;
    point[*costly_field_] = is_costly_turn_ ? draw_.uniform(1, range.common) : 0;
  }
  std::vector<Value> held = aim.values;
  held.insert(held.end(), pins_.begin(), pins_.end());
  for (const Value& each : held) point[each.field] = each.value;
  return space_.build(point, held, draw_);
}

std::optional<Case> Cases::take(const Aim& aim) {
  if (aim.number) return runner_.admit(space_.write(build(usual_point(aim), aim)));
  if (aim.is_swept) return runner_.admit(space_.write(build(random_point(), aim)));
  std::multimap<int64_t, std::any, std::greater<>> rivals;
  for (int builds = 0; builds < kMaxBuilds && rivals.size() < kRivals; ++builds) {
    // The values that are most wanted may be the very ones that keep the aim from mattering.
    std::any typed =
        build(builds < 2 * std::ssize(rivals) + 6 ? greedy_point(aim) : random_point(), aim);
    if (const int64_t gain = pairs_.gain(typed, aim.values)) rivals.emplace(gain, std::move(typed));
  }
  for (const auto& [gain, typed] : rivals) {
    // Pins may have undone what was aimed at.
    auto c = runner_.admit(space_.write(typed));
    if (c && pairs_.gain(c->typed, aim.values) > 0) return c;
  }
  return std::nullopt;
}

Case Cases::random_case() {
  std::map<std::string, int> reasons;
  const auto start = Clock::now();
  // A search that has had a case knows that there are some, and tries for longer.
  for (int attempt = 0; attempt < kFirstAttempts * (any_ ? 100 : 1); ++attempt) {
    std::string reason;
    if (auto c = runner_.admit(space_.write(build(random_point(), {})), &reason))
      return *std::move(c);
    ++reasons[reason];
    if (!any_ && attempt > 20 && seconds_since(start) > 5) break;
  }
  throw UsageError(
      "no case fits --fix and the contract: " +
      std::ranges::max_element(reasons, {}, [](const auto& each) { return each.second; })->first);
}

std::optional<Case> Cases::next_aimed(bool more) {
  std::optional<Case> first;
  aimed_left_ = 0;
  for (const Json& data : space_.aimed_cases ? space_.aimed_cases(more) : std::vector<Json>()) {
    std::optional<Case> c = runner_.admit(data);
    if (!c || aimed_.contains(to_text(c->data))) continue;
    ++aimed_left_;
    if (!first) first = std::move(c);
  }
  if (first) aimed_.insert(to_text(first->data));
  return first;
}

Case Cases::next() {
  std::optional<Case> c;
  for (; !c && !first_.empty(); first_.erase(first_.begin())) c = runner_.admit(first_[0]);
  if (c && space_.aimed_cases) aimed_.insert(to_text(c->data));
  if (!c) c = next_aimed(false);
  if (!c) c = next_aimed(true);
  is_costly_turn_ = costly_field_ && turn_++ % space_.fields[*costly_field_].costly_one_in == 1;
  std::deque<Aim>& aims = is_costly_turn_ ? costly_aims_ : aims_;
  for (; !c && !aims.empty(); aims.pop_front()) {
    const Aim& aim = aims.front();
    if (is_wanted(aim)) c = take(aim);
    if (c && aim.number) untried_numbers_.erase(*aim.number);
    // If not even a random case fits, every aim would be tried in vain before that is said.
    if (!c && !any_) c = random_case();
  }
  if (!c) c = random_case();
  any_ = true;
  if (!aims_.empty() || !costly_aims_.empty()) pairs_.add(c->typed);
  return *std::move(c);
}

}  // namespace rankcheck::harness
