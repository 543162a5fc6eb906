#include <rankcheck/properties/shared/tensors/view.h>

#include <cstring>
#include <numeric>
#include <ranges>

namespace rankcheck::properties {

using namespace harness;

const Names& input_layouts() {
  static const Names layouts = {"contiguous", "transposed", "strided", "offset", "channels-last"};
  return layouts;
}

const Names& upstream_layouts() {
  static const Names layouts = {"contiguous", "transposed",    "strided",
                                "offset",     "channels-last", "expanded"};
  return layouts;
}

Json make_view(const Array& values, std::string_view layout) {
  if (layout == "contiguous") return with_bytes(values);
  const Ints shape = values.shape();
  const auto dims = std::ssize(shape);
  Ints order(dims);  // from the outermost in memory
  std::iota(order.begin(), order.end(), 0);
  if (layout == "transposed") std::ranges::reverse(order);
  if (layout == "channels-last" && dims >= 3)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  Ints stride(dims);
  int64_t step = layout == "strided" ? 2 : 1;
  for (const int64_t dim : std::views::reverse(order)) {
    stride[dim] = step;
    step *= std::max<int64_t>(shape[dim], 1);
  }
  const int64_t offset = layout == "offset" ? 3 : 0;
  const Array storage = empty_tensor({step + 2 * offset}, values.dtype());
  std::memset(storage.data_ptr(), values.dtype() == Dtype::kBool ? 1 : 0x5A, storage.nbytes());
  storage.as_strided(shape, stride, offset).copy_(values);
  if (layout == "expanded" && dims > 0) stride.back() = 0;
  return {{"dtype", name_of(values.dtype())},
          {"shape", shape},
          {"stride", stride},
          {"offset", offset},
          {"storage", storage.numel()},
          {"bytes", bytes_of(storage)}};
}

OpenView open_view(const Json& view, const Json& bytes) {
  const Ints shape = view.at("shape");
  const bool is_plain = !view.contains("stride");
  const Array storage =
      empty_tensor(is_plain ? shape : Ints{view.at("storage").get<int64_t>()},
                   dtype_named(view.at("dtype").get_ref<const std::string&>()));
  const auto& raw = bytes.get_binary();
  std::copy_n(raw.begin(), std::min(raw.size(), storage.nbytes()),
              static_cast<uint8_t*>(storage.data_ptr()));
  if (is_plain) return {storage, storage};
  return {storage,
          storage.as_strided(shape, view["stride"].get<Ints>(), view["offset"].get<int64_t>())};
}

}  // namespace rankcheck::properties
