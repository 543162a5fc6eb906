// A user's own property of C++ code, and one of our own gather.
#include <gmock/gmock.h>
#include <rankcheck/impl/gather.h>
#include <rankcheck/properties/given.h>

#include <ATen/ATen.h>
#include <unistd.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <filesystem>
#include <fstream>

namespace rankcheck {
namespace {

using testing::HasSubstr;

const Options kQuick = {.cases = 60, .max_world = 4, .seed = 1, .timeout = 60, .fixtures = ""};

at::Tensor summed(const at::Tensor& tensor, const Group& group) {
  std::vector<at::Tensor> all = {tensor.detach().clone()};
  group->allreduce(all)->wait();
  return all[0];
}

// A loss over all pairs of rows, with the ranks' gradients averaged as DDP does.
Body pairwise_step(impl::Gradient rule) {
  return [rule](const Inputs& inputs, const Group& group) {
    const at::Tensor weight = inputs.at("weight").toTensor().requires_grad_();
    const at::Tensor all =
        impl::all_gather_with_grad(inputs.at("x").toTensor().mm(weight), group, rule);
    same_on_all_ranks(all);
    all.mm(all.t()).div(100).logsumexp(1).mean().backward();
    same_as_one_process(
        c10::ivalue::Tuple::create(all, summed(weight.grad(), group) / group->getSize()));
  };
}

TEST(Given, OurGatherGivesTheGradientOfOneProcess) {
  const Declared inputs = {{"x", rows({"width"})},
                           {"weight", tensors({"width", 2}, {.low = -1, .high = 1})},
                           {"width", integers(1, 4)}};
  for (const impl::Gradient rule : {impl::Gradient::kScaled, impl::Gradient::kSum}) {
    const Result result = given(inputs, pairwise_step(rule), kQuick);
    EXPECT_TRUE(result.passed()) << result;
    EXPECT_THAT(result.text, HasSubstr("same-as-one-process on"));
  }
  const Result local = given(inputs, pairwise_step(impl::Gradient::kLocal), kQuick);
  EXPECT_THAT(local.text, HasSubstr("FAIL  same-as-one-process: value[1] differs"));
  EXPECT_THAT(local.text, HasSubstr("given_test.cc:"));
  EXPECT_THAT(local.text, HasSubstr("smallest case: 2 ranks, rows [1, 1]"));
}

TEST(Given, HearsOfGoogleTestsAssertionsOnARank) {
  const auto body = [](const Inputs& inputs, const Group&) {
    EXPECT_GT(inputs.at("x").toTensor().size(0), 0) << "no rows";
  };
  const Result result = given({{"x", rows()}}, body, kQuick);
  EXPECT_EQ(result.verdict, "fail");
  EXPECT_THAT(result.text, HasSubstr("no rows"));
  EXPECT_TRUE(given({{"x", rows({}, {.per_rank = "nonempty"})}}, body, kQuick).passed());
}

TEST(Given, EveryRunHasFilesOfItsOwn) {
  const std::filesystem::path folder = testing::TempDir() + "given-" + std::to_string(::getpid());
  const auto body = [&](const Inputs&, const Group& group) {
    const std::filesystem::path own = folder / std::to_string(group->getRank());
    EXPECT_FALSE(std::filesystem::exists(own));
    std::ofstream(own) << "saved";
    EXPECT_TRUE(std::filesystem::exists(own));
  };
  std::filesystem::create_directory(folder);
  const Result result = given({{"x", rows()}}, body, kQuick);
  EXPECT_TRUE(result.passed()) << result;
  EXPECT_TRUE(std::filesystem::is_empty(folder));

  Options writing = kQuick;
  writing.writable = {folder};
  EXPECT_TRUE(given({{"x", rows()}}, body, writing).passed());
  EXPECT_FALSE(std::filesystem::is_empty(folder));
  std::filesystem::remove_all(folder);
}

TEST(Given, TakesEveryInputAndOption) {
  const Result result = given(
      {{"x", tensors({"n"}, {.dtype = at::kLong, .split = 0})},
       {"n", integers(1, 12, "world")},
       {"scale", floats(0, 2)},
       {"flips", booleans()},
       {"name", sampled_from({"a", "b"})}},
      [](const Inputs& inputs, const Group&) {
        assume(inputs.at("name").toStringRef() == "b");
        const at::Tensor x = inputs.at("x").toTensor() * inputs.at("scale").toDouble();
        same_as_one_process(inputs.at("flips").toBool() ? x.flip(0) : x,
                            {.joined = 0, .ordered = false});
      },
      kQuick);
  EXPECT_TRUE(result.passed()) << result;
}

TEST(Given, DropoutIsInconclusiveAndAWrongDeclarationThrows) {
  const auto body = [](const Inputs& inputs, const Group&) {
    same_as_one_process(at::dropout(inputs.at("x").toTensor(), 0.5, true), {.joined = 0});
  };
  EXPECT_EQ(given({{"x", rows({3})}}, body, kQuick).verdict, "inconclusive");
  EXPECT_THAT([&] { return given({{"x", rows({"depth"})}}, body, kQuick); },
              testing::ThrowsMessage<std::invalid_argument>(HasSubstr("given_test.cc:")));
}

}  // namespace
}  // namespace rankcheck
