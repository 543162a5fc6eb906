#include <ATen/ops/cat.h>
#include <gtest/gtest.h>
#include <rankcheck/impl/gather.h>
#include <rankcheck/properties/gather.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace {

at::Tensor sound(const at::Tensor& x, const rankcheck::Group& group) {
  return rankcheck::impl::all_gather_with_grad(x, group);
}

// It takes every rank to have as many rows as this one.
at::Tensor faulty(const at::Tensor& x, const rankcheck::Group& group) {
  std::vector<at::Tensor> input = {x.detach().contiguous()};
  std::vector<std::vector<at::Tensor>> parts(1);
  for (int rank = 0; rank < group->getSize(); ++rank) parts[0].push_back(x.new_empty(x.sizes()));
  group->allgather(parts, input)->wait();
  parts[0][group->getRank()] = x;
  return at::cat(parts[0]);
}

TEST(Sound, CppGather) {
  const auto result = rankcheck::check_gather(sound, {.cases = 100, .max_world = 3, .seed = 1});
  EXPECT_TRUE(result.passed()) << result;
}

TEST(Faulty, CppGather) {
  const auto result = rankcheck::check_gather(faulty, {.cases = 100, .max_world = 3, .seed = 1});
  EXPECT_TRUE(result.passed()) << result;
}

}  // namespace
