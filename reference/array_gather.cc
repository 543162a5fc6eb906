#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/reference/array_collectives.h>
#include <rankcheck/reference/array_gather.h>

#include <stdexcept>

namespace rankcheck::reference {

Array gather(const Arrays& inputs, int64_t dim) {
  if (inputs.empty() || dim < 0 || dim >= inputs[0].dim()) {
    throw std::invalid_argument("a gather needs at least one rank, and a dimension to join along");
  }
  const Array& first = inputs[0];
  Shape joined = first.shape();
  joined[dim] = 0;
  for (size_t rank = 0; rank < inputs.size(); ++rank) {
    const Array& x = inputs[rank];
    Shape others = x.shape();
    if (x.dim() == first.dim()) others[dim] = joined[dim];
    if (x.dtype() != first.dtype() || others != joined) {
      throw std::invalid_argument(fmt::format("rank 0 has {} {} but rank {} has {} {}",
                                              name_of(first.dtype()), first.shape(), rank,
                                              name_of(x.dtype()), x.shape()));
    }
    joined[dim] += x.shape()[dim];
  }
  const int64_t blocks = count_of({joined.begin(), joined.begin() + dim});
  Bytes bytes;
  for (int64_t block = 0; block < blocks; ++block) {
    for (const Array& x : inputs) {
      const int64_t size = std::ssize(x.bytes()) / blocks;
      const auto start = x.bytes().begin() + block * size;
      bytes.insert(bytes.end(), start, start + size);
    }
  }
  return {first.dtype(), std::move(joined), std::move(bytes)};
}

Arrays gather_gradients(const Arrays& upstream, const std::vector<int64_t>& rows,
                        std::string_view rule, int64_t dim) {
  if (rule == "sum") return reduce(upstream, "sum").split(rows, dim);
  if (rule != "local" && rule != "scaled") {
    throw std::invalid_argument(
        fmt::format("unknown gradient rule '{}'; choose local, scaled or sum", rule));
  }
  Arrays gradients;
  int64_t start = 0;
  for (size_t rank = 0; rank < upstream.size(); start += rows[rank++]) {
    Array& own = gradients.emplace_back(upstream[rank].narrow(dim, start, rows[rank]));
    if (rule == "local") continue;
    std::vector<double> scaled = own.reals();
    for (double& value : scaled) value *= static_cast<double>(upstream.size());
    own = Array::of_reals(own.dtype(), own.shape(), scaled);
  }
  return gradients;
}

}  // namespace rankcheck::reference
