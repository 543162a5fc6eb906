// Holds the oracle, which works on plain arrays, to the reference's functions over tensors, and so
// to torch's own arithmetic.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randperm.h>
#include <gmock/gmock.h>
#include <rankcheck/native/rank/tensors.h>
#include <rankcheck/properties/shared/tensors/reduction.h>
#include <rankcheck/reference/array_gather.h>
#include <rankcheck/reference/collective_gradients.h>
#include <rankcheck/reference/collectives.h>
#include <rankcheck/reference/gather.h>
#include <rankcheck/reference/shuffles.h>
#include <rapidcheck/gtest.h>

namespace rankcheck::native {
namespace {

using harness::Array;
using harness::Arrays;
using harness::Dtype;
using harness::Ints;

int64_t below(int64_t limit) { return *rc::gen::resize(100, rc::gen::inRange<int64_t>(0, limit)); }

std::string one_of(const harness::Names& names) { return names[below(std::ssize(names))]; }

// Values of every style, so sums round, overflow and meet NaN.
Array arbitrary(const Ints& shape, Dtype dtype) {
  return properties::any_values(shape, dtype,
                                {static_cast<properties::Style>(below(4)), below(1 << 20)});
}

std::vector<at::Tensor> tensors_of(const Arrays& arrays) {
  std::vector<at::Tensor> tensors;
  for (const Array& array : arrays) tensors.push_back(to_tensor(array));
  return tensors;
}

void require_same(const Arrays& arrays, const std::vector<at::Tensor>& tensors) {
  RC_ASSERT(arrays.size() == tensors.size());
  for (size_t rank = 0; rank < arrays.size(); ++rank) {
    const Array other = to_array(tensors[rank]);
    RC_LOG() << harness::describe_values(arrays[rank]) << " " << harness::describe_values(other)
             << "\n";
    RC_ASSERT(arrays[rank].dtype() == other.dtype() && same_values(arrays[rank], other));
  }
}

RC_GTEST_PROP(Oracle, GivesTheCollectivesOfTensors, ()) {
  for (const std::string& collective : reference::collective_names()) {
    const std::string dtype = one_of(harness::dtype_names());
    const std::string op = one_of(reference::reduce_ops());
    if (!properties::can_reduce(op, harness::dtype_named(dtype))) continue;
    const int64_t world = 1 + below(4);
    const int64_t length = world * below(5);
    Arrays inputs;
    while (std::ssize(inputs) < world)
      inputs.push_back(arbitrary({length}, harness::dtype_named(dtype)));
    const Arrays results = reference::simulate(inputs, collective, op);
    require_same(results, reference::simulate(tensors_of(inputs), collective, op));

    if (!is_floating(inputs[0].dtype())) continue;
    Arrays upstream;
    for (const Array& result : results)
      upstream.push_back(arbitrary(result.shape(), result.dtype()));
    require_same(
        reference::collective_gradients(inputs, upstream, collective, op),
        reference::collective_gradients(tensors_of(inputs), tensors_of(upstream), collective, op));
  }
}

RC_GTEST_PROP(Oracle, GivesTheGatherOfTensors, ()) {
  const Dtype dtype = harness::dtype_named(one_of(harness::dtype_names()));
  Ints shape = {1 + below(3), 1 + below(3), 1 + below(3)};
  const int64_t dim = below(3);
  Ints rows(1 + below(4));
  Arrays inputs;
  for (int64_t& count : rows) {
    shape[dim] = count = below(4);
    inputs.push_back(arbitrary(shape, dtype));
  }
  const Array joined = reference::gather(inputs, dim);
  RC_ASSERT(same_bits(joined, to_array(reference::gather(tensors_of(inputs), dim))));

  if (!is_floating(dtype)) return;
  Arrays upstream;
  while (upstream.size() < rows.size()) upstream.push_back(arbitrary(joined.shape(), dtype));
  for (const char* rule : {"local", "scaled", "sum"}) {
    require_same(reference::gather_gradients(upstream, rows, rule, dim),
                 reference::gather_gradients(tensors_of(upstream), rows, rule, dim));
  }
}

TEST(Oracle, ConvertsEveryHalfAndWhatLiesBetweenAsTorchDoes) {
  Ints patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const Dtype dtype : {Dtype::kFloat16, Dtype::kBFloat16}) {
    const Array halves =
        Array::of_wholes(Dtype::kInt16, {1 << 16}, patterns).viewed(dtype, {1 << 16});
    const at::Tensor wide = to_tensor(halves).to(at::kFloat);
    EXPECT_TRUE(same_values(halves.to(Dtype::kFloat32), to_array(wide)));
    const at::Tensor ties = wide.div(2).add(wide.roll(1).div(2));
    for (const at::Tensor& values : {wide, ties, ties.mul(1.00001), ties.mul(0.99999)}) {
      EXPECT_TRUE(properties::same_reduced_bits(to_array(values).to(dtype),
                                                to_array(values.to(scalar_type_of(dtype)))));
    }
  }
}

RC_GTEST_PROP(Oracle, ShufflesAsRandpermDoes, ()) {
  const int64_t size = below(300);
  const int64_t seed = below(int64_t{1} << 40);
  const at::Tensor order = at::randperm(size, at::detail::createCPUGenerator(seed));
  RC_ASSERT(reference::shuffled("torch", size, seed, 0) == to_array(order).wholes());
}

}  // namespace
}  // namespace rankcheck::native
