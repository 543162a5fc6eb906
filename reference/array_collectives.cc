#include <fmt/format.h>
#include <rankcheck/reference/array_collectives.h>
#include <rankcheck/reference/array_gather.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace rankcheck::reference {
namespace {

enum class Reduction { kSum, kAvg, kMax, kMin, kProduct };  // in the order of reduce_ops()

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw std::invalid_argument(fmt::format(message, std::forward<Args>(args)...));
}

void require_alike(const Arrays& arrays) {
  require(!arrays.empty(), "there must be at least one rank");
  const Array& first = arrays[0];
  for (size_t rank = 0; rank < arrays.size(); ++rank) {
    const Array& x = arrays[rank];
    require(x.numel() == first.numel(), "rank {} has length {} but rank 0 has {}", rank, x.numel(),
            first.numel());
    require(x.dtype() == first.dtype(), "rank {} has dtype {} but rank 0 has {}", rank,
            name_of(x.dtype()), name_of(first.dtype()));
  }
}

Array chunk_of(const Array& x, int64_t index, int64_t world) {
  const int64_t length = x.shape().at(0);
  require(length % world == 0, "length {} is not a multiple of the world size, {}", length, world);
  return x.narrow(0, index * (length / world), length / world);
}

// Integers wrap round. A NaN wins against any number.
template <typename Number, typename Wrapping = Number>
Number combined(Number a, Number b, Reduction reduction) {
  if (reduction == Reduction::kMax) return a >= b || std::isnan(a) ? a : b;
  if (reduction == Reduction::kMin) return a <= b || std::isnan(a) ? a : b;
  const auto x = static_cast<Wrapping>(a);
  const auto y = static_cast<Wrapping>(b);
  return static_cast<Number>(reduction == Reduction::kProduct ? x * y : x + y);
}

template <typename Real>
std::vector<double> reduced_reals(const Arrays& arrays, Reduction reduction) {
  std::vector<double> result = arrays[0].reals();
  for (size_t rank = 1; rank < arrays.size(); ++rank) {
    const std::vector<double> next = arrays[rank].reals();
    for (size_t i = 0; i < result.size(); ++i) {
      result[i] = combined<Real>(result[i], next[i], reduction);
    }
  }
  if (reduction != Reduction::kAvg) return result;
  for (double& sum : result) sum = static_cast<Real>(sum) / static_cast<Real>(arrays.size());
  return result;
}

std::vector<int64_t> reduced_wholes(const Arrays& arrays, Reduction reduction) {
  std::vector<int64_t> result = arrays[0].wholes();
  for (size_t rank = 1; rank < arrays.size(); ++rank) {
    const std::vector<int64_t> next = arrays[rank].wholes();
    for (size_t i = 0; i < result.size(); ++i) {
      result[i] = combined<int64_t, uint64_t>(result[i], next[i], reduction);
    }
  }
  return result;
}

}  // namespace

const std::vector<std::string>& collective_names() {
  static const std::vector<std::string> names = {"all_gather", "all_reduce", "reduce_scatter",
                                                 "all_to_all"};
  return names;
}

const std::vector<std::string>& reduce_ops() {
  static const std::vector<std::string> ops = {"sum", "avg", "max", "min", "product"};
  return ops;
}

Array reduce(const Arrays& arrays, std::string_view op) {
  require_alike(arrays);
  const Dtype dtype = arrays[0].dtype();
  const auto found = std::ranges::find(reduce_ops(), op);
  require(dtype != Dtype::kBool, "bool tensors cannot be reduced");
  require(found != reduce_ops().end(),
          "unknown reduce op '{}'; choose sum, avg, max, min or product", op);
  require(op != "avg" || is_floating(dtype), "avg needs floating-point tensors");
  const auto reduction = static_cast<Reduction>(found - reduce_ops().begin());
  const Shape& shape = arrays[0].shape();
  if (!is_floating(dtype)) return Array::of_wholes(dtype, shape, reduced_wholes(arrays, reduction));
  return Array::of_reals(dtype, shape,
                         dtype == Dtype::kFloat64 ? reduced_reals<double>(arrays, reduction)
                                                  : reduced_reals<float>(arrays, reduction));
}

Arrays simulate(const Arrays& rank_arrays, std::string_view collective, std::string_view op) {
  require_alike(rank_arrays);
  require(std::ranges::count(collective_names(), collective) > 0,
          "unknown collective '{}'; choose all_gather, all_reduce, reduce_scatter or all_to_all",
          collective);
  const auto world = std::ssize(rank_arrays);
  if (collective == "all_gather") return Arrays(world, gather(rank_arrays));
  if (collective == "all_reduce") return Arrays(world, reduce(rank_arrays, op));
  Arrays results;
  for (int64_t rank = 0; rank < world; ++rank) {
    Arrays chunks;
    for (const Array& x : rank_arrays) chunks.push_back(chunk_of(x, rank, world));
    results.push_back(collective == "all_to_all" ? gather(chunks) : reduce(chunks, op));
  }
  return results;
}

Arrays collective_gradients(const Arrays& inputs, const Arrays& upstream,
                            std::string_view collective, std::string_view op) {
  if (collective == "all_gather") return simulate(upstream, "reduce_scatter");
  if (collective == "all_to_all") return simulate(upstream, "all_to_all");

  // Every rank gets the gradient of the whole reduced array, times its own part in that array.
  const Array whole = collective == "all_reduce" ? reduce(upstream, "sum") : gather(upstream);
  const std::vector<double> extreme = reduce(inputs, op).reals();
  Arrays gradients;
  for (size_t rank = 0; rank < inputs.size(); ++rank) {
    if (op == "product") {
      Arrays factors = inputs;
      factors[rank] = whole;
      gradients.push_back(reduce(factors, op));
      continue;
    }
    const std::vector<double> own = inputs[rank].reals();
    std::vector<double> gradient = whole.reals();
    for (size_t i = 0; i < gradient.size(); ++i) {
      if (op == "avg") gradient[i] /= static_cast<double>(inputs.size());
      if ((op == "max" || op == "min") && own[i] != extreme[i]) gradient[i] *= 0;
    }
    gradients.push_back(Array::of_reals(whole.dtype(), whole.shape(), gradient));
  }
  return gradients;
}

}  // namespace rankcheck::reference
