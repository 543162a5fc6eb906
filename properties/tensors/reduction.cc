#include <rankcheck/properties/tensors/answer.h>
#include <rankcheck/properties/tensors/reduction.h>
#include <rankcheck/reference/collectives.h>

#include <bit>
#include <cmath>

namespace rankcheck::properties {

using harness::Names;

const Names& reduce_ops() {
  static const Names ops = {"sum", "avg", "max", "min", "product"};
  return ops;
}

const Names& reduction_styles() {
  static const Names styles = {"plain", "wide", "zeros", "special", "rounding"};
  return styles;
}

bool can_reduce(const std::string& op, const std::string& dtype) {
  return op.empty() ||
         (op == "avg" ? at::isFloatingType(harness::dtype_named(dtype)) : dtype != "bool");
}

at::Tensor values_for(const std::string& op, at::IntArrayRef shape, at::ScalarType dtype,
                      const Recipe& recipe, int64_t world) {
  const bool is_float = at::isFloatingType(dtype);
  if (op.empty()) return any_values(shape, dtype, recipe);
  if (op == "max" || op == "min") {
    // Which NaN or which zero wins depends on the order, so there is no NaN and no -0.
    const at::Tensor values = any_values(shape, dtype, recipe);
    return is_float ? values.masked_fill(values.isnan().logical_or(values.eq(0)), 0) : values;
  }
  if (recipe.style == "rounding" && is_float) return rounding_values(shape, dtype, recipe, world);
  if (op == "product") return multipliable_values(shape, dtype, recipe, world);
  at::Tensor values = summable_values(shape, dtype, recipe, world);
  if (recipe.style == "special" && is_float && recipe.rank == recipe.seed % world) {
    // Only one rank has them, so that the sum is that value in any order.
    const at::Tensor special = any_values(shape, dtype, recipe);
    values = values.where(special.isfinite(), special);
  }
  return values;
}

double rounding_bound(at::ScalarType dtype, int64_t steps) {
  return 2 *
         std::expm1(static_cast<double>(steps) * std::log1p(std::ldexp(1.0, -precision_of(dtype))));
}

bool same_reduced_bits(const at::Tensor& a, const at::Tensor& b) {
  return harness::same_bits(a, b) ||
         (same_values(a, b) &&
          harness::same_bits(a.masked_fill(a.isnan(), 0), b.masked_fill(b.isnan(), 0)));
}

bool is_reduction(const at::Tensor& got, const std::vector<at::Tensor>& inputs,
                  const std::string& op, bool rounding) {
  if (same_values(got, reference::reduce(inputs, op))) return true;
  // Multiplying by 1/world rounds unless the world is a power of two.
  const bool may_round = op == "avg" ? rounding || !std::has_single_bit(inputs.size())
                                     : rounding && (op == "sum" || op == "product");
  if (!may_round || !got.is_floating_point()) return false;
  std::vector<at::Tensor> exact;
  std::vector<at::Tensor> sizes;
  for (const at::Tensor& input : inputs) {
    exact.push_back(input.to(at::kDouble));
    sizes.push_back(exact.back().abs());
  }
  const at::Tensor due = reference::reduce(exact, op);
  const at::Tensor allowed =
      reference::reduce(sizes, op).mul(rounding_bound(got.scalar_type(), std::ssize(inputs) + 1));
  const at::Tensor wide = got.to(at::kDouble);
  return same_values(due.where(wide.sub(due).abs().le(allowed).logical_and(due.isfinite()), wide),
                     due);
}

}  // namespace rankcheck::properties
