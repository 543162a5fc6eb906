#include <rankcheck/impl/shm/reduce.h>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/randint.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <rankcheck/impl/shm/tensors.h>

namespace rankcheck::impl::shm {
namespace {

at::Tensor expected(const at::Tensor& rows, Reduction reduction) {
  const at::Tensor x = at::isReducedFloatingType(rows.scalar_type()) ? rows.to(at::kFloat) : rows;
  switch (reduction) {
    case Reduction::kSum:
      return x[0].add(x[1]).add(x[2]);
    case Reduction::kAvg:
      return x[0].add(x[1]).add(x[2]).div(3);
    case Reduction::kMax:
      return x.amax(0);
    case Reduction::kMin:
      return x.amin(0);
    case Reduction::kProduct:
      return x[0].mul(x[1]).mul(x[2]);
    case Reduction::kAnd:
      return x[0].bitwise_and(x[1]).bitwise_and(x[2]);
    case Reduction::kOr:
      return x[0].bitwise_or(x[1]).bitwise_or(x[2]);
    default:
      return x[0].bitwise_xor(x[1]).bitwise_xor(x[2]);
  }
}

// Random bits bring NaNs, denormals, overflow and rounding ties.
void expect_torchs_values(at::ScalarType dtype, Reduction reduction) {
  const int64_t bytes = 20'011 * static_cast<int64_t>(c10::elementSize(dtype));
  const at::Tensor rows =
      at::randint(256, {3, bytes}, at::detail::createCPUGenerator(1), at::kByte).view(dtype);
  const bool bitwise = reduction >= Reduction::kAnd;
  const Kernel kernel = kernel_for(dtype, reduction);
  ASSERT_EQ(!kernel, rows.is_floating_point() ? bitwise : reduction == Reduction::kAvg);
  if (!kernel) return;

  const std::byte* first = bytes_of(rows).data();
  const at::Tensor got = at::empty_like(rows[0]);
  kernel(std::array{first, first + bytes, first + 2 * bytes}, bytes_of(got).data(), bytes);
  const at::Tensor due = expected(rows, reduction).to(dtype);
  EXPECT_TRUE(got.eq(due).logical_or(got.isnan().logical_and(due.isnan())).all().item<bool>());
}

TEST(Reduce, EveryInstructionSetGivesTorchsValues) {
  using enum Reduction;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    // It and all lesser ones, since not every target is compiled.
    hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & -target);
    for (const auto dtype : {at::kHalf, at::kBFloat16, at::kFloat, at::kDouble, at::kChar,
                             at::kByte, at::kInt, at::kLong}) {
      for (const Reduction reduction : {kSum, kAvg, kMax, kMin, kProduct, kAnd, kOr, kXor}) {
        SCOPED_TRACE(fmt::format("{} of {} on {}", name(reduction), c10::toString(dtype),
                                 hwy::TargetName(target)));
        expect_torchs_values(dtype, reduction);
      }
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

}  // namespace
}  // namespace rankcheck::impl::shm
