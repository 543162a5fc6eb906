// Internal. Arrays as JSON: {"dtype", "shape"} with either raw "bytes", for messages, or "data",
// for files.
#pragma once

#include <rankcheck/harness/data/json.h>
#include <rankcheck/reference/array.h>

namespace rankcheck::harness {

using reference::Array;
using reference::Arrays;
using reference::count_of;
using reference::Dtype;
using reference::find_dtype;

constexpr int64_t kMaxElements = int64_t{1} << 24;

// The dtypes of cases, plainest first.
const Names& dtype_names();
// Throws UsageError, with the nearest name.
Dtype dtype_named(std::string_view name);

Json with_bytes(const Array& array);

// Exact for every dtype. What a JSON number cannot carry is a string: "NaN", "Infinity",
// "-Infinity", "-0", an integer past 2^53 in decimal, and any other NaN as its bits, "0x7fc00001".
Json with_data(const Array& array);

// Reads either form. Throws UsageError.
Array to_array(const Json& json);

// "float32[2, 3]".
std::string describe_type(std::string_view dtype, const Ints& shape);

// "[1, 2.5, NaN, ...]", flattened. A float that is much longer than `digits` is rounded to that
// many.
std::string describe_values(const Array& array, int64_t limit = 12, int digits = 17);

}  // namespace rankcheck::harness
