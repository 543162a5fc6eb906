// A dataset's samples, grouped by label.
#pragma once

#include <rankcheck/impl/internal/shuffle.h>

#include <algorithm>
#include <cmath>
#include <concepts>
#include <ranges>
#include <stdexcept>
#include <unordered_map>
#include <vector>

namespace rankcheck::impl {

// Groups are numbered by first appearance. Copies share their data, which never changes.
class Groups {
 public:
  // From one hashable label for each sample. Throws std::invalid_argument if there are none or one
  // is NaN, and std::length_error from 2^32 labels on.
  template <std::ranges::sized_range Labels>
  explicit Groups(const Labels& labels) {
    using Label = std::ranges::range_value_t<Labels>;
    check_size(std::ranges::size(labels));
    internal::Table numbers(std::ranges::size(labels));
    std::unordered_map<Label, uint32_t> known;
    std::vector<uint32_t> small;  // one more than the number, for labels that can index it
    if constexpr (std::integral<Label>)
      small.resize(std::min<size_t>(1 << 16, std::ranges::size(labels)));

    uint32_t* number = numbers.entries().data();
    const auto look_up = [&](const Label& label) {
      return known.try_emplace(label, known.size()).first->second;
    };
    for (const Label& label : labels) {
      if constexpr (std::integral<Label>) {
        if (static_cast<size_t>(label) < small.size()) {
          if (small[label] == 0) small[label] = look_up(label) + 1;
          *number++ = small[label] - 1;
          continue;
        }
      } else if constexpr (std::floating_point<Label>) {
        if (std::isnan(label)) throw std::invalid_argument("a label is NaN");
      }
      *number++ = look_up(label);
    }
    sort(numbers.entries(), known.size());
  }

  int64_t count() const { return std::ssize(data_->starts) - 1; }
  int64_t samples() const { return data_->starts.back(); }

  // The samples of a group, in rising order.
  std::span<const uint32_t> operator[](int64_t group) const {
    const std::vector<uint32_t>& starts = data_->starts;
    return data_->members.entries().subspan(starts[group], starts[group + 1] - starts[group]);
  }

  // Tells one grouping from another in a saved state. It is below 2^53, so JSON keeps it.
  int64_t fingerprint() const { return data_->fingerprint; }

 private:
  struct Data {
    internal::Table members;
    std::vector<uint32_t> starts;
    int64_t fingerprint = 0;
  };

  static void check_size(size_t size);
  void sort(std::span<const uint32_t> numbers, size_t count);

  std::shared_ptr<const Data> data_;
};

}  // namespace rankcheck::impl
