// Internal. Tensors on their way to and from the harness, which knows only plain arrays.
#pragma once

#include <ATen/core/Tensor.h>
#include <rankcheck/harness/data/arrays.h>

namespace rankcheck::native {

// As Python spells it, if the harness knows the dtype; otherwise torch's own C++ name.
std::string name_of(at::ScalarType dtype);
at::ScalarType scalar_type_of(harness::Dtype dtype);

// Quicker than at::empty, which goes through the dispatcher.
at::Tensor empty_tensor(at::IntArrayRef shape, at::ScalarType dtype);

// The elements in row-major order, whatever the layout.
reference::Bytes bytes_of(const at::Tensor& tensor);
// As harness::with_bytes, for any dtype.
harness::Json tensor_to_json(const at::Tensor& tensor);

// Each makes a copy. to_array throws UsageError for a dtype that the harness does not know.
at::Tensor to_tensor(const harness::Array& array);
harness::Array to_array(const at::Tensor& tensor);

}  // namespace rankcheck::native
