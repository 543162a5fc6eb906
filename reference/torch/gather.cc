#include <ATen/ops/cat.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/reference/collectives.h>
#include <rankcheck/reference/gather.h>

#include <stdexcept>

namespace rankcheck::reference {
namespace {

std::vector<int64_t> other_sizes(const at::Tensor& x, int64_t dim) {
  std::vector<int64_t> sizes = x.sizes().vec();
  if (sizes.empty()) throw std::runtime_error("a gather needs at least one dimension");
  sizes.erase(sizes.begin() + c10::maybe_wrap_dim(dim, x.dim()));
  return sizes;
}

}  // namespace

at::Tensor gather(const std::vector<at::Tensor>& inputs, int64_t dim) {
  if (inputs.empty()) throw std::runtime_error("there must be at least one rank");
  const at::Tensor& first = inputs[0];
  for (size_t rank = 0; rank < inputs.size(); ++rank) {
    const at::Tensor& x = inputs[rank];
    if (x.dtype() != first.dtype() || other_sizes(x, dim) != other_sizes(first, dim)) {
      throw std::runtime_error(fmt::format("rank 0 has {} {} but rank {} has {} {}",
                                           c10::toString(first.scalar_type()), first.sizes().vec(),
                                           rank, c10::toString(x.scalar_type()), x.sizes().vec()));
    }
  }
  return inputs.size() == 1 ? first : at::cat(inputs, dim);
}

std::vector<at::Tensor> gather_gradients(const std::vector<at::Tensor>& upstream,
                                         const std::vector<int64_t>& rows, std::string_view rule,
                                         int64_t dim) {
  if (rule != "local" && rule != "scaled" && rule != "sum") {
    throw std::invalid_argument(
        fmt::format("unknown gradient rule '{}'; choose local, scaled or sum", rule));
  }
  const auto world = std::ssize(upstream);
  const at::Tensor sum = rule == "sum" ? reduce(upstream, "sum") : at::Tensor();
  std::vector<at::Tensor> gradients;
  int64_t start = 0;
  for (int64_t rank = 0; rank < world; ++rank) {
    const at::Tensor own = (rule == "sum" ? sum : upstream[rank]).narrow(dim, start, rows[rank]);
    gradients.push_back(rule == "scaled" ? own.mul(world) : own);
    start += rows[rank];
  }
  return gradients;
}

}  // namespace rankcheck::reference
