#include <rankcheck/properties/shared/tensors/reduction.h>
#include <rankcheck/reference/array_collectives.h>

#include <bit>
#include <cmath>

namespace rankcheck::properties {

namespace {

template <typename Test>
Array zeroed_where(const Array& array, Test test) {
  std::vector<double> values = array.reals();
  std::ranges::replace_if(values, test, 0);
  return Array::of_reals(array.dtype(), array.shape(), values);
}

}  // namespace

bool can_reduce(const std::string& op, Dtype dtype) {
  return op.empty() || (op == "avg" ? is_floating(dtype) : dtype != Dtype::kBool);
}

Array values_for(const std::string& op, const Ints& shape, Dtype dtype, const Recipe& recipe,
                 int64_t world) {
  const bool is_float = is_floating(dtype);
  if (op.empty()) return any_values(shape, dtype, recipe);
  if (op == "max" || op == "min") {
    // Which NaN or which zero wins depends on the order, so there is no NaN and no -0.
    const Array values = any_values(shape, dtype, recipe);
    return is_float ? zeroed_where(values, [](double x) { return std::isnan(x) || x == 0; })
                    : values;
  }
  if (recipe.style == Style::kRounding && is_float)
    return rounding_values(shape, dtype, recipe, world);
  if (op == "product") return multipliable_values(shape, dtype, recipe, world);
  Array values = summable_values(shape, dtype, recipe, world);
  if (recipe.style == Style::kSpecial && is_float && recipe.rank == recipe.seed % world) {
    // Only one rank has them, so that the sum is that value in any order.
    const std::vector<double> special = any_values(shape, dtype, recipe).reals();
    std::vector<double> mixed = values.reals();
    for (size_t i = 0; i < mixed.size(); ++i) {
      if (!std::isfinite(special[i])) mixed[i] = special[i];
    }
    values = Array::of_reals(dtype, shape, mixed);
  }
  return values;
}

double rounding_bound(Dtype dtype, int64_t steps) {
  return 2 *
         std::expm1(static_cast<double>(steps) * std::log1p(std::ldexp(1.0, -precision_of(dtype))));
}

Array magnitudes(const Array& array) {
  std::vector<double> values = array.reals();
  for (double& value : values) value = std::abs(value);
  return Array::of_reals(Dtype::kFloat64, array.shape(), values);
}

bool same_reduced_bits(const Array& a, const Array& b) {
  const auto is_nan = [](double x) { return std::isnan(x); };
  return same_bits(a, b) || (is_floating(a.dtype()) && same_values(a, b) &&
                             same_bits(zeroed_where(a, is_nan), zeroed_where(b, is_nan)));
}

bool is_reduction(const Array& got, const Arrays& inputs, const std::string& op, bool rounding) {
  if (same_values(got, reference::reduce(inputs, op))) return true;
  // Multiplying by 1/world rounds unless the world is a power of two.
  const bool may_round = op == "avg" ? rounding || !std::has_single_bit(inputs.size())
                                     : rounding && (op == "sum" || op == "product");
  if (!may_round || !is_floating(got.dtype())) return false;
  Arrays exact;
  Arrays sizes;
  for (const Array& input : inputs) {
    exact.push_back(input.to(Dtype::kFloat64));
    sizes.push_back(magnitudes(input));
  }
  const std::vector<double> due = reference::reduce(exact, op).reals();
  const std::vector<double> size = reference::reduce(sizes, op).reals();
  const double bound = rounding_bound(got.dtype(), std::ssize(inputs) + 1);
  const std::vector<double> values = got.reals();
  for (size_t i = 0; i < due.size(); ++i) {
    const bool is_sound = std::isfinite(due[i]) ? std::abs(values[i] - due[i]) <= size[i] * bound
                          : std::isnan(due[i])  ? std::isnan(values[i])
                                                : values[i] == due[i];
    if (!is_sound) return false;
  }
  return true;
}

}  // namespace rankcheck::properties
