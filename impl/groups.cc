#include <rankcheck/impl/groups.h>

#include <limits>
#include <numeric>

namespace rankcheck::impl {

void Groups::check_size(size_t size) {
  if (size == 0) throw std::invalid_argument("the labels are empty");
  if (size > std::numeric_limits<uint32_t>::max()) {
    throw std::length_error("there must be fewer than 2^32 labels");
  }
}

void Groups::sort(std::span<const uint32_t> numbers, size_t count) {
  auto data = std::make_shared<Data>();
  data->starts.resize(count + 1);
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a, a group number at a time
  for (const uint32_t number : numbers) {
    ++data->starts[number + 1];
    hash = (hash ^ number) * 0x100000001b3;
  }
  data->fingerprint = (hash ^ hash >> 53) & ((uint64_t{1} << 53) - 1);
  std::partial_sum(data->starts.begin(), data->starts.end(), data->starts.begin());

  data->members = internal::Table(numbers.size());
  const std::span<uint32_t> members = data->members.entries();
  std::vector<uint32_t> next = data->starts;
  for (size_t sample = 0; sample < numbers.size(); ++sample) {
    members[next[numbers[sample]]++] = sample;
  }
  data_ = std::move(data);
}

}  // namespace rankcheck::impl
