// Internal. Tensors as the bytes that the transports and the reduction kernels work on.
#pragma once

#include <ATen/core/Tensor.h>
#include <rankcheck/impl/shm/reduce.h>

#include <span>

namespace rankcheck::impl::shm {

// Whether the tensor's values are simply its bytes, in order, in this process's memory.
inline bool is_plain_memory(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.layout() == at::kStrided && tensor.has_storage() &&
         !tensor.unsafeGetTensorImpl()->is_python_dispatch() && tensor.is_contiguous() &&
         !tensor.is_conj() && !tensor.is_neg() && !tensor._is_zerotensor();
}

// Needs is_plain_memory(tensor).
inline std::span<std::byte> bytes_of(const at::Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes()};
}

// Null where the reduction has no meaning for the dtype, or the dtype no kernel.
inline Kernel kernel_for(at::ScalarType dtype, Reduction reduction) {
  if (at::isComplexType(dtype)) {
    const bool linear = reduction == Reduction::kSum || reduction == Reduction::kAvg;
    return linear ? kernel_for(c10::toRealValueType(dtype), reduction) : nullptr;
  }
  switch (dtype) {
    case at::kHalf:
      return find_kernel(Number::kFloat16, reduction);
    case at::kBFloat16:
      return find_kernel(Number::kBFloat16, reduction);
    case at::kFloat:
      return find_kernel(Number::kFloat32, reduction);
    case at::kDouble:
      return find_kernel(Number::kFloat64, reduction);
    case at::kChar:
      return find_kernel(Number::kInt8, reduction);
    case at::kByte:
      return find_kernel(Number::kUInt8, reduction);
    case at::kInt:
      return find_kernel(Number::kInt32, reduction);
    case at::kLong:
      return find_kernel(Number::kInt64, reduction);
    case at::kBool:  // Their sum is "or", which keeps every byte 0 or 1.
      return find_kernel(Number::kUInt8, reduction == Reduction::kSum ? Reduction::kOr : reduction);
    default:
      return nullptr;
  }
}

}  // namespace rankcheck::impl::shm
