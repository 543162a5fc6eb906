#include <ATen/EmptyTensor.h>
#include <rankcheck/native/rank/tensors.h>

namespace rankcheck::native {
namespace {

using harness::Dtype;

// In the order of Dtype.
constexpr at::ScalarType kScalarTypes[] = {at::kFloat, at::kDouble, at::kHalf, at::kBFloat16,
                                           at::kLong,  at::kInt,    at::kChar, at::kByte,
                                           at::kBool,  at::kShort};

}  // namespace

std::string name_of(at::ScalarType dtype) {
  const auto* found = std::ranges::find(kScalarTypes, dtype);
  if (found == std::end(kScalarTypes)) return c10::toString(dtype);
  return reference::name_of(static_cast<Dtype>(found - kScalarTypes));
}

at::ScalarType scalar_type_of(Dtype dtype) { return kScalarTypes[static_cast<int>(dtype)]; }

at::Tensor empty_tensor(at::IntArrayRef shape, at::ScalarType dtype) {
  return at::Tensor(at::detail::empty_cpu(shape, dtype));
}

reference::Bytes bytes_of(const at::Tensor& tensor) {
  const bool is_plain = tensor.is_cpu() && tensor.is_contiguous() && !tensor.is_neg();
  const at::Tensor source = is_plain ? tensor : tensor.detach().cpu().resolve_neg().contiguous();
  const auto* first = static_cast<const uint8_t*>(source.const_data_ptr());
  return {first, first + source.nbytes()};
}

harness::Json tensor_to_json(const at::Tensor& tensor) {
  harness::Json json;
  json.emplace("dtype", name_of(tensor.scalar_type()));
  json.emplace("shape", tensor.sizes().vec());
  json.emplace("bytes", harness::Json::binary(bytes_of(tensor)));
  return json;
}

at::Tensor to_tensor(const harness::Array& array) {
  at::Tensor tensor = empty_tensor(array.shape(), scalar_type_of(array.dtype()));
  std::ranges::copy(array.bytes(), static_cast<uint8_t*>(tensor.data_ptr()));
  return tensor;
}

harness::Array to_array(const at::Tensor& tensor) {
  return harness::to_array(tensor_to_json(tensor));
}

}  // namespace rankcheck::native
