#include <rankcheck/properties/shared/tensors/answer.h>
#include <rankcheck/properties/shared/tensors/reduction.h>
#include <rankcheck/reference/array_collectives.h>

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
         (op == "avg" ? is_floating(harness::dtype_named(dtype)) : dtype != "bool");
}

Array values_for(const std::string& op, const Ints& shape, Dtype dtype,
                      const Recipe& recipe, int64_t world) {
  const bool is_float = is_floating(dtype);
  if (op.empty()) return any_values(shape, dtype, recipe);
  if (op == "max" || op == "min") {
    // Which NaN or which zero wins depends on the order, so there is no NaN and no -0.
    const Array values = any_values(shape, dtype, recipe);
    return is_float ? values.masked_fill(values.isnan().logical_or(values.eq(0)), 0) : values;
  }
  if (recipe.style == "rounding" && is_float) return rounding_values(shape, dtype, recipe, world);
  if (op == "product") return multipliable_values(shape, dtype, recipe, world);
  Array values = summable_values(shape, dtype, recipe, world);
  if (recipe.style == "special" && is_float && recipe.rank == recipe.seed % world) {
    // Only one rank has them, so that the sum is that value in any order.
    const Array special = any_values(shape, dtype, recipe);
    values = values.where(special.isfinite(), special);
  }
  return values;
}

double rounding_bound(Dtype dtype, int64_t steps) {
  return 2 *
         std::expm1(static_cast<double>(steps) * std::log1p(std::ldexp(1.0, -precision_of(dtype))));
}

bool same_reduced_bits(const Array& a, const Array& b) {
  return harness::same_bits(a, b) ||
         (same_values(a, b) &&
          harness::same_bits(a.masked_fill(a.isnan(), 0), b.masked_fill(b.isnan(), 0)));
}

bool is_reduction(const Array& got, const Arrays& inputs,
                  const std::string& op, bool rounding) {
  if (same_values(got, reference::reduce(inputs, op))) return true;
  // Multiplying by 1/world rounds unless the world is a power of two.
  const bool may_round = op == "avg" ? rounding || !std::has_single_bit(inputs.size())
                                     : rounding && (op == "sum" || op == "product");
  if (!may_round || !got.is_floating_point()) return false;
  Arrays exact;
  Arrays sizes;
  for (const Array& input : inputs) {
    exact.push_back(input.to(Dtype::kFloat64));
    sizes.push_back(exact.back().abs());
  }
  const Array due = reference::reduce(exact, op);
  const Array allowed =
      reference::reduce(sizes, op).mul(rounding_bound(got.dtype(), std::ssize(inputs) + 1));
  const Array wide = got.to(Dtype::kFloat64);
  return same_values(due.where(wide.sub(due).abs().le(allowed).logical_and(due.isfinite()), wide),
                     due);
}

}  // namespace rankcheck::properties
