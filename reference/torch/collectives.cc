#include <rankcheck/reference/collectives.h>

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <fmt/format.h>

#include <stdexcept>

namespace rankcheck::reference {
namespace {

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw std::invalid_argument(fmt::format(message, std::forward<Args>(args)...));
}

void require_alike(const std::vector<at::Tensor>& tensors) {
  require(!tensors.empty(), "there must be at least one rank");
  const at::Tensor& first = tensors[0];
  for (size_t rank = 0; rank < tensors.size(); ++rank) {
    const at::Tensor& x = tensors[rank];
    require(x.dim() == 1, "rank {} has {} dimensions, not one", rank, x.dim());
    require(x.numel() == first.numel(), "rank {} has length {} but rank 0 has {}", rank, x.numel(),
            first.numel());
    require(x.dtype() == first.dtype(), "rank {} has dtype {} but rank 0 has {}", rank,
            c10::toString(x.scalar_type()), c10::toString(first.scalar_type()));
    require(x.device() == first.device(), "rank {} is on another device than rank 0", rank);
  }
}

at::Tensor chunk_of(const at::Tensor& x, int64_t index, int64_t world) {
  require(x.numel() % world == 0, "length {} is not a multiple of the world size, {}", x.numel(),
          world);
  const int64_t length = x.numel() / world;
  return x.narrow(0, index * length, length);
}

}  // namespace

at::Tensor reduce(const std::vector<at::Tensor>& tensors, std::string_view op) {
  const at::ScalarType dtype = tensors.at(0).scalar_type();
  require(dtype != at::kBool, "bool tensors cannot be reduced");
  require(op == "sum" || op == "avg" || op == "max" || op == "min" || op == "product",
          "unknown reduce op '{}'; choose sum, avg, max, min or product", op);
  require(op != "avg" || at::isFloatingType(dtype), "avg needs floating-point tensors");
  if (op == "max") return at::stack(tensors).amax(0);
  if (op == "min") return at::stack(tensors).amin(0);
  const at::ScalarType working = at::isReducedFloatingType(dtype) ? at::kFloat : dtype;
  at::Tensor result = tensors[0].to(working).clone();
  for (size_t rank = 1; rank < tensors.size(); ++rank) {
    const at::Tensor x = tensors[rank].to(working);
    result = op == "product" ? result.mul(x) : result.add(x);
  }
  if (op == "avg") result = result.div(std::ssize(tensors));
  return result.to(dtype);
}

std::vector<at::Tensor> simulate(const std::vector<at::Tensor>& rank_tensors,
                                 std::string_view collective, std::string_view op) {
  require_alike(rank_tensors);
  const auto world = std::ssize(rank_tensors);
  std::vector<at::Tensor> results;
  for (int64_t rank = 0; rank < world; ++rank) {
    if (collective == "all_gather") {
      results.push_back(at::cat(rank_tensors));
    } else if (collective == "all_reduce") {
      results.push_back(reduce(rank_tensors, op));
    } else if (collective == "reduce_scatter") {
      results.push_back(chunk_of(reduce(rank_tensors, op), rank, world).clone());
    } else {
      require(
          collective == "all_to_all",
          "unknown collective '{}'; choose all_gather, all_reduce, reduce_scatter or all_to_all",
          collective);
      std::vector<at::Tensor> chunks;
      for (const at::Tensor& x : rank_tensors) chunks.push_back(chunk_of(x, rank, world));
      results.push_back(at::cat(chunks));
    }
  }
  return results;
}

}  // namespace rankcheck::reference
