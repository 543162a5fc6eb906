#include <rankcheck/properties/stratified/labels.h>

namespace rankcheck::properties::stratified {
namespace {

constexpr int64_t kFirstIdentifier = int64_t{1} << 53;
const Names kWords = {"cat",      "dog",  "bird", "fish", "horse", "café",
                      "sea lion", "frog", "ship", "10",   "9",     ""};

// Numbers the groups by first appearance again, and counts them.
void renumber(Case& c) {
  std::vector<int32_t> numbers(c.names.size(), -1);
  std::vector<Json> names;
  c.sizes.clear();
  for (int32_t& group : c.group_of) {
    if (numbers[group] < 0) {
      numbers[group] = static_cast<int32_t>(names.size());
      names.push_back(c.names[group]);
      c.sizes.push_back(0);
    }
    group = numbers[group];
    ++c.sizes[group];
  }
  c.names = std::move(names);
}

}  // namespace

void resize_groups(Case& c, const Ints& sizes) {
  for (int64_t label = 0; c.names.size() < sizes.size(); ++label) {
    if (std::ranges::count(c.names, Json(label)) == 0) c.names.emplace_back(label);
  }
  Ints left = sizes;
  left.resize(c.names.size());
  std::erase_if(c.group_of, [&](int32_t group) { return left[group]-- <= 0; });
  for (int32_t group = 0; group < std::ssize(left); ++group)
    c.group_of.insert(c.group_of.end(), std::max<int64_t>(left[group], 0), group);
  renumber(c);
}

LabelType label_type_of(const Case& c) {
  if (c.has_strings()) return LabelType::kStrings;
  if (std::ranges::min(c.names) < 0) return LabelType::kNegative;
  if (std::ranges::max(c.names) >= kFirstIdentifier) return LabelType::kIdentifiers;
  for (int64_t group = 0; group < c.groups(); ++group) {
    if (c.names[group] != group) return LabelType::kIntegers;
  }
  return LabelType::kCounting;
}

void set_label_type(Case& c, LabelType type, harness::Draw& draw) {
  const int64_t first = type == LabelType::kCounting      ? 0
                        : type == LabelType::kNegative    ? -draw.uniform(1, 3)
                        : type == LabelType::kIdentifiers ? kFirstIdentifier
                                                          : draw.edgy(1, 300, 1);
  const int64_t gap = type == LabelType::kCounting || draw.one_in(2) ? 1 : draw.uniform(2, 9);
  for (int64_t group = 0; group < c.groups(); ++group) {
    const int64_t round = group / std::ssize(kWords);
    c.names[group] = type == LabelType::kStrings
                         ? Json(kWords[(group + first - 1) % kWords.size()] +
                                (round > 0 ? "/" + std::to_string(round) : ""))
                         : Json(first + gap * group);
  }
  if (type != LabelType::kCounting && !draw.one_in(2)) std::ranges::reverse(c.names);
}

bool is_mixed(const Case& c) { return !std::ranges::is_sorted(c.group_of); }

void set_mixed(Case& c, bool mixed, harness::Draw& draw) {
  if (!mixed) {
    std::ranges::sort(c.group_of);
    return;
  }
  for (int64_t i = c.size() - 1; i > 0; --i)
    std::swap(c.group_of[i], c.group_of[draw.uniform(0, i)]);
  renumber(c);
}

}  // namespace rankcheck::properties::stratified
