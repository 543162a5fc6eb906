#include <rankcheck/impl/collectives.h>

#include <ATen/OpMathType.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>
#include <rankcheck/impl/shm/reduce.h>
#include <rankcheck/impl/shm/tensors.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace rankcheck::impl {
namespace {

using shm::Reduction;
using Tensors = std::vector<at::Tensor>;

// A block of the result is copied to the other ranks while it is still in the cache.
constexpr size_t kBlockBytes = 64 << 10;

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw std::invalid_argument(fmt::format(message, std::forward<Args>(args)...));
}

void require_alike(const Tensors& inputs) {
  require(!inputs.empty(), "there must be at least one rank");
  const at::Tensor& first = inputs.front();
  for (size_t rank = 0; const at::Tensor& input : inputs) {
    require(input.dim() == 1, "rank {} has {} dimensions, not one", rank, input.dim());
    require(input.numel() == first.numel(), "rank {} has length {} but rank 0 has {}", rank,
            input.numel(), first.numel());
    require(input.dtype() == first.dtype(), "rank {} has dtype {} but rank 0 has {}", rank,
            c10::toString(input.scalar_type()), c10::toString(first.scalar_type()));
    require(input.device() == first.device(), "rank {} is on another device than rank 0", rank);
    ++rank;
  }
}

Reduction parse_reduction(std::string_view op, const at::Tensor& sample) {
  require(sample.scalar_type() != at::kBool, "bool tensors cannot be reduced");
  for (const Reduction reduction :
       {Reduction::kSum, Reduction::kAvg, Reduction::kMax, Reduction::kMin, Reduction::kProduct}) {
    if (op != shm::name(reduction)) continue;
    require(reduction != Reduction::kAvg || sample.is_floating_point(),
            "avg needs floating-point tensors");
    return reduction;
  }
  throw std::invalid_argument(
      fmt::format("unknown reduce op '{}'; choose sum, avg, max, min or product", op));
}

// Views of chunk `rank` of every input.
Tensors chunks(const Tensors& inputs, int64_t rank) {
  const int64_t length = inputs.front().numel();
  const int64_t world = std::ssize(inputs);
  require(length % world == 0, "length {} is not a multiple of the world size, {}", length, world);
  Tensors views;
  for (const at::Tensor& input : inputs) {
    views.push_back(input.narrow(0, rank * (length / world), length / world));
  }
  return views;
}

bool needs_grad(const Tensors& inputs) {
  return c10::GradMode::is_enabled() &&
         std::ranges::any_of(inputs, [](const at::Tensor& x) { return x.requires_grad(); });
}

// For any device, layout and dtype, and differentiable.
at::Tensor reduce_with_aten(const Tensors& inputs, Reduction reduction) {
  const bool extremum = reduction == Reduction::kMax || reduction == Reduction::kMin;
  if (extremum && needs_grad(inputs)) {
    // Ranks that tie share the gradient evenly only if they are compared all at once.
    return reduction == Reduction::kMax ? at::stack(inputs).amax(0) : at::stack(inputs).amin(0);
  }
  const at::ScalarType dtype = inputs.front().scalar_type();
  at::Tensor total = inputs.front().to(extremum ? dtype : at::toOpMathType(dtype),
                                       /*non_blocking=*/false, /*copy=*/true);
  for (const at::Tensor& input : at::TensorList(inputs).slice(1)) {
    if (reduction == Reduction::kMax) {
      total.clamp_min_(input);
    } else if (reduction == Reduction::kMin) {
      total.clamp_max_(input);
    } else if (reduction == Reduction::kProduct) {
      total.mul_(input);
    } else {
      total.add_(input);
    }
  }
  if (reduction == Reduction::kAvg) total.div_(std::ssize(inputs));
  return total.to(dtype);
}

// `copies` tensors that each hold the reduction of `inputs`.
Tensors reduce(const Tensors& inputs, Reduction reduction, size_t copies) {
  const at::Tensor& first = inputs.front();
  const shm::Kernel kernel = shm::kernel_for(first.scalar_type(), reduction);
  Tensors results;
  if (!kernel || needs_grad(inputs) || !std::ranges::all_of(inputs, shm::is_plain_memory)) {
    results.push_back(reduce_with_aten(inputs, reduction));
    while (results.size() < copies) results.push_back(results.front().clone());
    return results;
  }

  while (results.size() < copies) results.push_back(at::empty(first.sizes(), first.options()));
  std::vector<const std::byte*> sources(inputs.size());
  for (size_t offset = 0; offset < first.nbytes(); offset += kBlockBytes) {
    const size_t bytes = std::min(kBlockBytes, first.nbytes() - offset);
    const auto block = [&](const at::Tensor& x) { return shm::bytes_of(x).data() + offset; };
    std::ranges::transform(inputs, sources.begin(), block);
    kernel(sources, block(results[0]), bytes);
    for (size_t i = 1; i < copies; ++i) std::memcpy(block(results[i]), block(results[0]), bytes);
  }
  return results;
}

}  // namespace

Tensors simulate(const Tensors& rank_tensors, std::string_view collective, std::string_view op) {
  require_alike(rank_tensors);
  if (collective == "all_reduce") {
    return reduce(rank_tensors, parse_reduction(op, rank_tensors[0]), rank_tensors.size());
  }
  Tensors results;
  for (int64_t rank = 0; rank < std::ssize(rank_tensors); ++rank) {
    if (collective == "all_gather") {
      results.push_back(rank == 0 ? at::cat(rank_tensors) : results.front().clone());
    } else if (collective == "reduce_scatter") {
      const Reduction reduction = parse_reduction(op, rank_tensors[0]);
      results.push_back(reduce(chunks(rank_tensors, rank), reduction, 1).front());
    } else {
      require(
          collective == "all_to_all",
          "unknown collective '{}'; choose all_gather, all_reduce, reduce_scatter or all_to_all",
          collective);
      results.push_back(at::cat(chunks(rank_tensors, rank)));
    }
  }
  return results;
}

}  // namespace rankcheck::impl
