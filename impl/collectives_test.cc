#include <rankcheck/impl/collectives.h>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rankcheck/reference/collectives.h>

namespace rankcheck::impl {
namespace {

using Tensors = std::vector<at::Tensor>;

// Values from -2 to 2, whose sums and products are exact in every dtype.
Tensors inputs(int64_t world, int64_t length, at::ScalarType dtype, int64_t stride) {
  const at::Generator generator = at::detail::createCPUGenerator(world + length);
  Tensors tensors;
  for (int64_t rank = 0; rank < world; ++rank) {
    const at::Tensor all = at::randint(-2, 3, {length, stride}, generator, at::kLong);
    tensors.push_back(all.to(dtype).select(1, 0));
  }
  return tensors;
}

void expect_reference(const Tensors& tensors, const char* collective, const char* op) {
  SCOPED_TRACE(fmt::format("{} {} of {} x {} {}", collective, op, tensors.size(),
                           tensors[0].numel(), tensors[0].toString()));
  const Tensors due = reference::simulate(tensors, collective, op);
  const Tensors got = simulate(tensors, collective, op);
  ASSERT_EQ(got.size(), due.size());
  for (size_t rank = 0; rank < got.size(); ++rank) {
    ASSERT_EQ(got[rank].dtype(), due[rank].dtype());
    EXPECT_TRUE(got[rank].equal(due[rank]));
    EXPECT_FALSE(got[rank].is_alias_of(tensors[rank]));
    EXPECT_TRUE(rank == 0 || !got[rank].is_alias_of(got[0]));
  }
}

TEST(Simulate, MatchesTheReference) {
  for (const auto dtype : {at::kHalf, at::kBFloat16, at::kFloat, at::kDouble, at::kChar, at::kByte,
                           at::kShort, at::kInt, at::kLong}) {
    for (const auto& [world, chunk, stride] :
         {std::tuple{1, 3, 1}, {2, 0, 1}, {3, 67, 1}, {4, 5, 2}, {2, 40'001, 1}}) {
      const Tensors tensors = inputs(world, world * chunk, dtype, stride);
      expect_reference(tensors, "all_gather", "sum");
      expect_reference(tensors, "all_to_all", "sum");
      for (const char* op : {"sum", "max", "min", "product", "avg"}) {
        if (op == std::string_view("avg") && !at::isFloatingType(dtype)) continue;
        expect_reference(tensors, "all_reduce", op);
        expect_reference(tensors, "reduce_scatter", op);
      }
    }
  }
}

TEST(Simulate, AddsHalfPrecisionInFloat32) {
  for (const auto& [dtype, large] : {std::pair{at::kHalf, 2048.0}, {at::kBFloat16, 256.0}}) {
    for (const int64_t stride : {1, 2}) {
      const at::Tensor one = at::ones({35, stride}, dtype).select(1, 0);
      const Tensors sums = simulate({at::full({35}, large, dtype), one, one}, "all_reduce");
      EXPECT_TRUE(sums[0].equal(at::full({35}, large + 2, dtype)));
    }
  }
}

TEST(Simulate, HasTheGradientOfTheReference) {
  for (const char* op : {"sum", "max", "min", "product", "avg"}) {
    const auto gradient = [&](auto local_form) {
      const Tensors tensors = inputs(3, 30, at::kDouble, 1);
      for (const at::Tensor& tensor : tensors) tensor.requires_grad_();
      local_form(tensors, "all_reduce", op)[1].sum().backward();
      return tensors[0].grad();
    };
    EXPECT_TRUE(gradient(simulate).allclose(gradient(reference::simulate))) << op;
  }
}

TEST(Simulate, KeepsTheDevice) {
  const at::Tensor meta = at::empty({4}, at::kMeta);
  for (const char* collective : {"all_gather", "all_reduce", "reduce_scatter", "all_to_all"}) {
    EXPECT_TRUE(simulate({meta, meta}, collective)[1].is_meta()) << collective;
  }
}

TEST(Simulate, RefusesWhatTheReferenceRefuses) {
  const at::Tensor x = at::tensor({1, 2, 3});
  const std::vector<std::tuple<Tensors, const char*, const char*>> calls = {
      {{}, "all_gather", "sum"},
      {{x.unsqueeze(0)}, "all_gather", "sum"},
      {{x, x.narrow(0, 0, 2)}, "all_gather", "sum"},
      {{x, x.to(at::kFloat)}, "all_gather", "sum"},
      {{x, x.to(at::kMeta)}, "all_gather", "sum"},
      {{x}, "gather", "sum"},
      {{x}, "all_reduce", "none"},
      {{x}, "all_reduce", "avg"},
      {{x.to(at::kBool)}, "reduce_scatter", "sum"},
      {{x, x}, "reduce_scatter", "sum"},
      {{x, x}, "all_to_all", "sum"}};
  for (const auto& call : calls) {
    const auto refusal = [&](auto local_form) -> std::string {
      try {
        std::apply(local_form, call);
      } catch (const std::invalid_argument& error) {
        return error.what();
      }
      return "";
    };
    EXPECT_NE(refusal(simulate), "");
    EXPECT_EQ(refusal(simulate), refusal(reference::simulate));
  }
}

}  // namespace
}  // namespace rankcheck::impl
