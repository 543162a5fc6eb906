#include <ATen/ops/tensor.h>
#include <gmock/gmock.h>
#include <rankcheck/reference/collectives.h>
#include <rankcheck/reference/gather.h>

namespace rankcheck::reference {
namespace {

using Table = std::vector<std::vector<int32_t>>;

std::vector<at::Tensor> tensors(const Table& table) {
  std::vector<at::Tensor> result;
  for (const auto& row : table) result.push_back(at::tensor(row));
  return result;
}

Table table(const std::vector<at::Tensor>& tensors) {
  Table result;
  for (const at::Tensor& x : tensors) {
    result.emplace_back(x.data_ptr<int32_t>(), x.data_ptr<int32_t>() + x.numel());
  }
  return result;
}

TEST(Simulate, GivesTheWorkedExamples) {
  EXPECT_EQ(table(simulate(tensors({{1, 2}, {3, 4}}), "all_gather")),
            (Table{{1, 2, 3, 4}, {1, 2, 3, 4}}));
  EXPECT_EQ(table(simulate(tensors({{1, 2}, {3, 4}}), "all_reduce")), (Table{{4, 6}, {4, 6}}));
  EXPECT_EQ(table(simulate(tensors({{1, 2, 3, 4}, {10, 20, 30, 40}}), "reduce_scatter")),
            (Table{{11, 22}, {33, 44}}));
  EXPECT_EQ(table(simulate(tensors({{1, 2, 3, 4}, {5, 6, 7, 8}}), "all_to_all")),
            (Table{{1, 2, 5, 6}, {3, 4, 7, 8}}));
}

TEST(Simulate, GivesEachRankItsOwnStorage) {
  for (const char* name : {"all_gather", "all_reduce", "reduce_scatter", "all_to_all"}) {
    const auto one = tensors({{1, 2}});
    EXPECT_FALSE(simulate(one, name)[0].is_alias_of(one[0])) << name;
    const auto results = simulate(tensors({{1, 2}, {3, 4}}), name);
    EXPECT_FALSE(results[0].is_alias_of(results[1])) << name;
  }
}

TEST(Simulate, RefusesBadInput) {
  EXPECT_THROW(simulate({}, "all_gather"), std::invalid_argument);
  EXPECT_THROW(simulate(tensors({{1}, {2, 3}}), "all_gather"), std::invalid_argument);
  EXPECT_THROW(simulate({at::tensor({1}), at::tensor({1.0})}, "all_gather"), std::invalid_argument);
  EXPECT_THROW(simulate(tensors({{1}, {2}}), "all_scatter"), std::invalid_argument);
  EXPECT_THROW(simulate(tensors({{1}, {2}}), "all_to_all"), std::invalid_argument);
  EXPECT_THROW(simulate(tensors({{1}, {2}}), "all_reduce", "avg"), std::invalid_argument);
}

TEST(Gather, JoinsUnevenRows) {
  EXPECT_EQ(table({gather(tensors({{1}, {}, {2, 3}}))}), (Table{{1, 2, 3}}));
}

TEST(Gather, NamesRanksWhoseShapesDiffer) {
  const at::Tensor x = at::tensor({1, 2});
  EXPECT_THAT(
      [&] { gather({x.view({1, 2}), x.view({2, 1})}); },
      testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("rank 1 has Int [2, 1]")));
}

TEST(Gather, FollowsEachGradientRule) {
  const auto upstream = tensors({{1, 2}, {10, 20}});
  EXPECT_EQ(table(gather_gradients(upstream, {1, 1}, "local")), (Table{{1}, {20}}));
  EXPECT_EQ(table(gather_gradients(upstream, {1, 1}, "scaled")), (Table{{2}, {40}}));
  EXPECT_EQ(table(gather_gradients(upstream, {1, 1}, "sum")), (Table{{11}, {22}}));
}

}  // namespace
}  // namespace rankcheck::reference
