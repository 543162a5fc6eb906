#include <rankcheck/impl/gather.h>

#include <gmock/gmock.h>
#include <rankcheck/impl/shm.h>

#include <thread>
#include <torch/csrc/distributed/c10d/HashStore.hpp>

namespace rankcheck::impl {
namespace {

using Backend = c10::intrusive_ptr<c10d::Backend>;
using testing::HasSubstr;
using testing::ThrowsMessage;

void on_ranks(int world, const std::function<void(int rank, const Backend& group)>& body) {
  const auto store = c10::make_intrusive<c10d::HashStore>();
  std::vector<std::jthread> ranks;
  for (int rank = 0; rank < world; ++rank) {
    ranks.emplace_back([=] {
      EXPECT_NO_THROW(body(rank, make_shm(store, rank, world, std::chrono::minutes(1))));
    });
  }
}

TEST(Gather, JoinsUnevenRowsUnderEachGradientRule) {
  on_ranks(3, [](int rank, const Backend& group) {
    // Small and large tensors travel by different calls.
    for (const int64_t columns : {0, 2, 10'000}) {
      const std::vector<int64_t> rows{2, 0, 3};
      const at::Tensor whole = at::arange(5 * columns, at::kDouble).view({columns, 5}).t();
      const at::Tensor own = whole.split_with_sizes(rows)[rank];
      for (const auto& [rule, factor] : {std::pair{Gradient::kLocal, rank + 1},
                                         {Gradient::kScaled, 3 * (rank + 1)},
                                         {Gradient::kSum, 1 + 2 + 3}}) {
        const at::Tensor input = own.detach().requires_grad_();
        const at::Tensor result = all_gather_with_grad(input, group, rule);
        EXPECT_TRUE(result.equal(whole));
        result.backward(whole * (rank + 1));
        EXPECT_TRUE(input.grad().equal(own * factor));
        EXPECT_FALSE(all_gather_no_grad(input, group).requires_grad());
      }
    }
  });
}

TEST(Gather, TakesManyDimensions) {
  on_ranks(2, [](int rank, const Backend& group) {
    const at::Tensor whole = at::arange(6).view({3, 1, 1, 1, 1, 1, 1, 2});
    EXPECT_TRUE(all_gather_no_grad(whole.split(2)[rank], group).equal(whole));
  });
}

TEST(Gather, MismatchesThrowOnEveryRank) {
  on_ranks(3, [](int rank, const Backend& group) {
    const auto expect_refusal = [&](const at::Tensor& usual, const at::Tensor& odd,
                                    const char* message) {
      EXPECT_THAT([&] { all_gather_with_grad(rank == 2 ? odd : usual, group); },
                  ThrowsMessage<std::runtime_error>(HasSubstr(message)));
    };
    const at::Tensor x = at::ones({1, 2});
    expect_refusal(x, at::ones({1, 3}), "rank 0 has Float [1, 2] and rank 2 has Float [1, 3]");
    expect_refusal(x, x.to(at::kInt), "rank 2 has Int [1, 2]");
    expect_refusal(x, at::ones({1, 2, 1}), "rank 2 has Float [1, 2, 1]");
    expect_refusal(x, at::ones({}), "at least one dimension, but rank 2");
    expect_refusal(at::ones({1, 1, 1, 1, 1, 1, 1}), at::ones({1, 1, 1, 1, 1, 1, 2}), "1, 2]");
    EXPECT_EQ(all_gather_no_grad(x, group).size(0), 3);
  });
}

TEST(Gather, NeedsAGroup) {
  EXPECT_THROW(all_gather_with_grad(at::ones(1), Backend()), std::runtime_error);
  EXPECT_THROW(all_gather_no_grad(at::ones(1), Backend()), std::runtime_error);
}

TEST(Gather, ReturnsItsInputInAWorldOfOne) {
  on_ranks(1, [](int, const Backend& group) {
    const at::Tensor input = at::ones(2).requires_grad_();
    EXPECT_TRUE(all_gather_with_grad(input, group).is_same(input));
    EXPECT_TRUE(all_gather_no_grad(input, group).is_same(input));
  });
}

}  // namespace
}  // namespace rankcheck::impl
