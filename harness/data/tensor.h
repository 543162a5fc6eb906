// Internal. Tensors as plain data: {"dtype", "shape"} with either raw "bytes", for messages, or
// "data", for files.
#pragma once

#include <ATen/core/Tensor.h>
#include <rankcheck/harness/data/json.h>

namespace rankcheck::harness {

constexpr int64_t kMaxElements = int64_t{1} << 24;

// The dtypes of cases, plainest first.
const Names& dtype_names();
std::optional<at::ScalarType> find_dtype(std::string_view name);
at::ScalarType dtype_named(std::string_view name);
std::string name_of(at::ScalarType dtype);

at::Tensor empty_tensor(at::IntArrayRef shape, at::ScalarType dtype);

// The elements in row-major order, whatever the layout.
Json bytes_of(const at::Tensor& tensor);

Json with_bytes(const at::Tensor& tensor);

// Exact for every dtype. What a JSON number cannot carry is a string: "NaN", "Infinity",
// "-Infinity", "-0", an integer past 2^53 in decimal, and any other NaN as its bits, "0x7fc00001".
Json with_data(const at::Tensor& tensor);

// Reads either form into a new contiguous tensor. Throws UsageError.
at::Tensor to_tensor(const Json& json);

bool same_bits(const at::Tensor& a, const at::Tensor& b);

// "float32[2, 3]".
std::string describe_type(std::string_view dtype, at::IntArrayRef shape);

// "[1, 2.5, NaN, ...]", flattened.
std::string describe_values(const at::Tensor& tensor, int64_t limit = 12);

}  // namespace rankcheck::harness
