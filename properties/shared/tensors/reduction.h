// Internal. The values that go into a reduction, and what may come out.
#pragma once

#include <rankcheck/properties/shared/tensors/values.h>
#include <rankcheck/reference/array_collectives.h>

namespace rankcheck::properties {

using reference::reduce_ops;

// Whether `op` applies to the dtype: no bools, and only floats in "avg".
bool can_reduce(const std::string& op, Dtype dtype);

// Unless the style is kRounding, their reduction is exact in any order. An empty `op` means that
// the data is only moved.
Array values_for(const std::string& op, const Ints& shape, Dtype dtype, const Recipe& recipe,
                 int64_t world);

// How far a sound result may lie from the exact one, relative to the same computation on absolute
// values, after `steps` roundings in `dtype`. It is doubled for the reference's own error.
double rounding_bound(Dtype dtype, int64_t steps);

// The absolute values, as float64.
Array magnitudes(const Array& array);

// The same bits, but for those of a NaN, which are the processor's choice.
bool same_reduced_bits(const Array& a, const Array& b);

// Whether `got` is a sound reduction of `inputs`.
bool is_reduction(const Array& got, const Arrays& inputs, const std::string& op, bool rounding);

}  // namespace rankcheck::properties
