#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/shared/rounding.h>
#include <rankcheck/properties/test/difference.h>
#include <rankcheck/reference/array_gather.h>

#include <cmath>

namespace rankcheck::properties {
namespace {

using namespace harness;

bool is_same_number(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// Infinities and NaNs that agree add nothing.
double gap_between(std::vector<double> a, std::vector<double> b) {
  for (size_t at = 0; at < std::min(a.size(), b.size()); ++at) {
    if (is_same_number(a[at], b[at])) a[at] = b[at] = 0;
  }
  return distance_between(a, b);
}

std::optional<int64_t> dim_in(const Array& array, int64_t dim) {
  if (dim < -array.dim() || dim >= array.dim()) return std::nullopt;
  return dim < 0 ? dim + array.dim() : dim;
}

// With each row of `due` faced by the nearest that is left.
Array in_order_of(const Array& got, const Array& due, int64_t dim) {
  const Ints ones(due.shape()[dim], 1);
  Arrays left = got.split(ones, dim);
  Arrays ordered;
  for (const Array& row : due.split(ones, dim)) {
    auto nearest =
        std::ranges::find_if(left, [&](const Array& each) { return same_bits(each, row); });
    if (nearest == left.end()) {
      nearest = std::ranges::min_element(
          left, {}, [&](const Array& each) { return gap_between(each.reals(), row.reals()); });
    }
    ordered.push_back(*nearest);
    left.erase(nearest);
  }
  return ordered.empty() ? got : reference::gather(ordered, dim);
}

// Whether its parts are each a value of their own, and not the items of one list.
bool is_record(const Shown& shown) {
  const auto is_whole = [](const Shown& part) { return part.has_rows(); };
  return shown.sort != Shown::kList ||
         (!shown.parts.empty() && std::ranges::all_of(shown.parts, is_whole));
}

class Comparer {
 public:
  Comparer(const Likeness& likeness, double longest) : likeness_(likeness), longest_(longest) {}

  Difference compare(const Shown& got, const Shown& due, bool is_ordered) const {
    Difference found = got.is_numeric() && due.is_numeric() ? numbers(got, due, is_ordered)
                                                            : containers(got, due, is_ordered);
    if (found.state == Difference::kReal && std::isinf(due.moved))
      found.state = Difference::kBlurred;
    return found;
  }

 private:
  static Difference unlike(const char* what, const Shown& got, const Shown& due) {
    return {Difference::kReal, "", what, got, due};
  }

  bool is_within_given(const Array& got, const Array& due) const {
    return std::ranges::equal(got.reals(), due.reals(), [&](double a, double b) {
      return is_same_number(a, b) ||
             (std::isfinite(b) && std::abs(a - b) <= likeness_.atol.value_or(0) +
                                                         likeness_.rtol.value_or(0) * std::abs(b));
    });
  }

  // A number is as good as a tensor with no dimensions, of whatever dtype.
  Difference numbers(Shown got, const Shown& due, bool is_ordered) const {
    const bool is_typed =
        likeness_.is_exact || (got.sort == Shown::kTensor && due.sort == Shown::kTensor);
    if (got.array.shape() != due.array.shape()) return unlike("shape", got, due);
    if (is_typed && got.dtype() != due.dtype()) return unlike("dtype", got, due);
    if (const auto dim = dim_in(due.array, likeness_.unordered.value_or(0)); dim && !is_ordered)
      got.array = in_order_of(got.array, due.array, *dim);
    if (same_bits(got.array, due.array)) return {};
    Difference found = unlike("values", got, due);
    if (likeness_.is_exact) return found;
    if (likeness_.rtol || likeness_.atol)
      return is_within_given(got.array, due.array) ? Difference() : found;

    found.distance = gap_between(got.array.reals(), due.array.reals());
    const double length = due.longest();
    if (!is_floating(got.array.dtype()) && !is_floating(due.array.dtype())) {
      if (got.array.wholes() == due.array.wholes()) return {};
      // It may be a count of floats that lie at a threshold.
      if (due.moved > 0) found.state = Difference::kBlurred;
      return found;
    }
    const Precision& precision =
        kPrecisions[std::max(likeness_.precision, coarsest_in({due.dtype()}))];
    // A part whose terms cancel is short, but has the rounding errors of a long one.
    if (found.distance <= precision.allowed(length, longest_)) return {};
    found.allowed = precision.allowed(
        length, std::max(longest_, due.moved / kPrecisions[likeness_.nudge].epsilon));
    if (found.distance > found.allowed) return found;
    found.state = found.allowed < kMaxBlur * length ? Difference::kNone : Difference::kBlurred;
    return found;
  }

  Difference containers(const Shown& got, const Shown& due, bool is_ordered) const {
    if (got.sort != due.sort && !(got.is_sequence() && due.is_sequence()))
      return unlike("type", got, due);
    if (got.text != due.text) return unlike("values", got, due);
    if (!std::ranges::is_permutation(got.keys, due.keys)) return unlike("keys", got, due);
    if (got.parts.size() != due.parts.size()) return unlike("length", got, due);
    if (!is_ordered && !is_record(due)) return in_any_order(got, due);
    Difference worst;
    for (size_t index = 0; index < due.parts.size() && worst.state != Difference::kReal; ++index) {
      Difference found =
          compare(got.parts[got.counterpart(due, index).value_or(0)], due.parts[index], is_ordered);
      found.path.insert(0, due.step_to(index));
      if (found.state > worst.state) worst = std::move(found);
    }
    // A list of tensors may as well be a list of rows.
    const bool is_shuffled = worst.state == Difference::kReal && !is_ordered &&
                             due.sort == Shown::kList &&
                             in_any_order(got, due).state == Difference::kNone;
    return is_shuffled ? Difference() : worst;
  }

  Difference in_any_order(const Shown& got, const Shown& due) const {
    std::vector<Shown> left = got.parts;
    Difference worst;
    for (const Shown& item : due.parts) {
      const auto state_of = [&](const Shown& each) { return compare(each, item, true).state; };
      const auto nearest = std::ranges::min_element(left, {}, state_of);
      worst.state = std::max(worst.state, state_of(*nearest));
      left.erase(nearest);
    }
    return worst.state == Difference::kReal ? unlike("items", got, due) : worst;
  }

  const Likeness& likeness_;
  double longest_;
};

Shown misfits(const std::vector<const Shown*>& values) {
  Names words;
  for (const Shown* value : values) words.push_back(excerpt(value->describe(), 60));
  return {
      Shown::kText, {}, fmt::format("parts that do not fit together: {}", fmt::join(words, "; "))};
}

Shown joined_tensors(const std::vector<const Shown*>& values, const Shown& due, int64_t dim) {
  const auto along = due.sort == Shown::kTensor ? dim_in(due.array, dim) : std::nullopt;
  if (!along)
    throw UsageError(fmt::format("{} has no dimension {} to be joined along", due.describe(), dim));
  Shown whole;
  Arrays parts;
  for (const Shown* value : values) {
    // A rank with no rows may not know their shape or dtype.
    if (value->sort == Shown::kTensor && value->array.numel() == 0 && due.array.numel() > 0)
      continue;
    if (value->sort != Shown::kTensor || value->array.dim() != due.array.dim())
      return misfits(values);
    if (parts.empty()) whole = *value;
    Ints shape = value->array.shape();
    shape[*along] = whole.array.shape()[*along];
    if (shape != whole.array.shape() || value->dtype() != whole.dtype()) return misfits(values);
    parts.push_back(value->array);
  }
  if (parts.empty()) return *values[0];
  whole.array = reference::gather(parts, *along);
  return whole;
}

}  // namespace

Difference first_difference(const Shown& got, const Shown& due, const Likeness& likeness) {
  return Comparer(likeness, due.longest()).compare(got, due, !likeness.unordered);
}

void note_movement(Shown& due, const Shown& nudged) {
  if (due.sort != nudged.sort || due.text != nudged.text || due.keys != nudged.keys ||
      due.parts.size() != nudged.parts.size()) {
    due.moved = INFINITY;
    return;
  }
  if (due.is_numeric())
    due.moved = std::max(due.moved, gap_between(due.array.reals(), nudged.array.reals()));
  for (size_t index = 0; index < due.parts.size(); ++index)
    note_movement(due.parts[index], nudged.parts[index]);
}

Shown joined(const std::vector<const Shown*>& values, const Shown& due, int64_t dim) {
  if (due.is_numeric()) return joined_tensors(values, due, dim);
  const auto is_like_due = [&](const Shown* value) {
    return (value->sort == due.sort || (value->is_sequence() && due.is_sequence())) &&
           value->text == due.text && std::ranges::is_permutation(value->keys, due.keys);
  };
  if (!std::ranges::all_of(values, is_like_due)) return misfits(values);
  const bool has_its_length = std::ranges::all_of(
      values, [&](const Shown* value) { return value->parts.size() == due.parts.size(); });
  Shown whole{due.sort, {}, due.text, due.keys};
  if (!has_its_length || !is_record(due)) {
    for (const Shown* value : values)
      whole.parts.insert(whole.parts.end(), value->parts.begin(), value->parts.end());
    return whole;
  }
  for (size_t index = 0; index < due.parts.size(); ++index) {
    std::vector<const Shown*> parts;
    for (const Shown* value : values)
      parts.push_back(&value->parts[value->counterpart(due, index).value_or(0)]);
    whole.parts.push_back(joined(parts, due.parts[index], dim));
  }
  return whole;
}

}  // namespace rankcheck::properties
