#include <rankcheck/properties/shared/tensors/view.h>

#include <cstring>
#include <numeric>
#include <ranges>

namespace rankcheck::properties {

using namespace harness;

namespace {

// Calls visit(i, j) for each element, with its place in row-major order and in the storage, both in
// bytes.
template <typename Visit>
void for_each_element(const Ints& shape, const Ints& stride, int64_t offset, int64_t size,
                      Visit visit) {
  Ints index(shape.size());
  for (int64_t i = 0, count = count_of(shape); i < count; ++i) {
    visit(i * size, offset * size);
    for (auto dim = std::ssize(shape) - 1; dim >= 0; --dim) {
      offset += stride[dim];
      if (++index[dim] < shape[dim]) break;
      offset -= std::exchange(index[dim], 0) * stride[dim];
    }
  }
}

Dtype dtype_of(const Json& view) {
  return dtype_named(view.at("dtype").get_ref<const std::string&>());
}

}  // namespace

const Names& input_layouts() {
  static const Names layouts = {"contiguous", "transposed", "strided", "offset", "channels-last"};
  return layouts;
}

const Names& upstream_layouts() {
  static const Names layouts = {"contiguous", "transposed",    "strided",
                                "offset",     "channels-last", "expanded"};
  return layouts;
}

Json make_view(const Array& values, Layout layout) {
  if (layout == Layout::kContiguous) return with_bytes(values);
  const Ints& shape = values.shape();
  const auto dims = std::ssize(shape);
  Ints order(dims);  // from the outermost in memory
  std::iota(order.begin(), order.end(), 0);
  if (layout == Layout::kTransposed) std::ranges::reverse(order);
  if (layout == Layout::kChannelsLast && dims >= 3)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  Ints stride(dims);
  int64_t step = layout == Layout::kStrided ? 2 : 1;
  for (const int64_t dim : std::views::reverse(order)) {
    stride[dim] = step;
    step *= std::max<int64_t>(shape[dim], 1);
  }
  const int64_t offset = layout == Layout::kOffset ? 3 : 0;
  const int64_t size = size_of(values.dtype());
  reference::Bytes storage((step + 2 * offset) * size, values.dtype() == Dtype::kBool ? 1 : 0x5A);
  for_each_element(shape, stride, offset, size, [&](int64_t from, int64_t to) {
    std::memcpy(&storage[to], &values.bytes()[from], size);
  });
  if (layout == Layout::kExpanded && dims > 0) stride.back() = 0;
  return {{"dtype", name_of(values.dtype())},
          {"shape", shape},
          {"stride", stride},
          {"offset", offset},
          {"storage", step + 2 * offset},
          {"bytes", Json::binary(std::move(storage))}};
}

bool shows(Layout layout, const Ints& shape) {
  const int64_t count = count_of(shape);
  switch (layout) {
    case Layout::kTransposed:
      return count > 1 && count > std::ranges::max(shape);
    case Layout::kChannelsLast:
      return count > 1 && shape.size() > 2 && shape[1] > 1 && count > shape[0] * shape[1];
    case Layout::kStrided:
      return count > 1;
    case Layout::kExpanded:
      return count > 1 && shape.back() > 1;
    default:
      return count > 0;
  }
}

Array read_view(const Json& view) { return read_view(view, view.at("bytes").get_binary()); }

Array read_view(const Json& view, const reference::Bytes& bytes) {
  const Ints shape = view.at("shape");
  const Dtype dtype = dtype_of(view);
  if (!view.contains("stride")) return {dtype, shape, bytes};
  const int64_t size = size_of(dtype);
  reference::Bytes values(count_of(shape) * size);
  for_each_element(shape, view["stride"], view["offset"], size,
                   [&](int64_t to, int64_t from) { std::memcpy(&values[to], &bytes[from], size); });
  return {dtype, shape, std::move(values)};
}

bool surroundings_differ(const Json& view, const reference::Bytes& bytes) {
  if (!view.contains("stride")) return false;
  reference::Bytes expected = view["bytes"].get_binary();
  const int64_t size = size_of(dtype_of(view));
  for_each_element(view["shape"], view["stride"], view["offset"], size,
                   [&](int64_t, int64_t at) { std::memcpy(&expected[at], &bytes[at], size); });
  return expected != bytes;
}

}  // namespace rankcheck::properties
