#include <ATen/ops/ones.h>
#include <ATen/ops/rand.h>
#include <gmock/gmock.h>
#include <rankcheck/impl/gather.h>
#include <rankcheck/properties/loss.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace rankcheck {
namespace {

using impl::Gradient;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using Inputs = std::vector<at::Tensor>;

Options quick(std::map<std::string, std::string> contract = {}) {
  return {.contract = std::move(contract),
          .group = "sim",
          .cases = 40,
          .max_world = 3,
          .seed = 1,
          .fixtures = ""};
}

at::Tensor contrast(const at::Tensor& queries, const at::Tensor& keys) {
  return queries.mm(keys.t()).logsumexp(1);
}

// A loss over all rows, with `finish` applied to the gathered features.
LossFunction over_all(Gradient rule, const std::function<at::Tensor(const at::Tensor&)>& finish) {
  return [=](const Inputs& inputs, const Group& group) {
    return finish(impl::all_gather_with_grad(inputs[0], group, rule));
  };
}

at::Tensor mean_contrast(const at::Tensor& all) { return contrast(all, all).mean(); }

void expect_failure(const LossFunction& loss, const std::string& words,
                    const Options& options = quick()) {
  const Result result = check_loss(loss, options);
  EXPECT_EQ(result.verdict, "fail") << result;
  EXPECT_THAT(result.text, HasSubstr(words));
  EXPECT_EQ(result.text.find("FAIL"), result.text.rfind("FAIL")) << result;
}

void expect_inconclusive(const LossFunction& loss, const std::string& words) {
  const Result result = check_loss(loss, quick());
  EXPECT_EQ(result.verdict, "inconclusive") << result;
  EXPECT_THAT(result.text, HasSubstr(words));
}

TEST(Loss, PassesOnBothGroups) {
  Options options = quick();
  options.group = "both";
  const Result result = check_loss(over_all(Gradient::kSum, mean_contrast), options);
  EXPECT_TRUE(result.passed()) << result;
  EXPECT_THAT(result.text, AllOf(HasSubstr("also on Gloo"), Not(HasSubstr("warn"))));
}

TEST(Loss, NamesEachSortOfFault) {
  const auto times = [](double power) -> LossFunction {
    return [=](const Inputs& inputs, const Group& group) {
      return over_all(Gradient::kSum, mean_contrast)(inputs, group)
          .mul(std::pow(group->getSize(), power));
    };
  };
  expect_failure(over_all(Gradient::kLocal, mean_contrast), "off by 1/W");
  expect_failure(times(-1), "ratio 0.5, cosine 1\n");
  expect_failure(times(1), "off by W");
  expect_failure(times(2), "neither 1/W nor W");
  expect_failure(times(1e-6), "further off than rounding");
  expect_failure(times(0), "leave out scale=1/world", quick({{"scale", "1/world"}}));
  expect_failure(
      [](const Inputs& inputs, const Group& group) {
        return contrast(inputs[0], impl::all_gather_with_grad(inputs[0], group)).mean();
      },
      "another direction");
}

TEST(Loss, TellsAFaultThatNeedsUnequalRows) {
  const LossFunction mean = [](const Inputs& inputs, const Group&) {
    return inputs[0].log_softmax(1).gather(1, inputs[1].unsqueeze(1)).mean().neg();
  };
  expect_failure(mean, "right only for equal rows", quick({{"inputs", "features,labels"}}));
  const Result equal = check_loss(mean, quick({{"inputs", "features,labels"}, {"rows", "equal"}}));
  EXPECT_TRUE(equal.passed()) << equal;
}

TEST(Loss, ComparesItsOwnParameters) {
  const auto check = [](Gradient rule) {
    const auto loss = [=](const Inputs& inputs, const Group& group) {
      const at::Tensor all = impl::all_gather_with_grad(inputs[0], group, rule);
      return mean_contrast(all.mul(inputs[1])).mul(rule == Gradient::kLocal ? group->getSize() : 1);
    };
    return check_loss(loss, quick(), {at::ones({})});
  };
  EXPECT_TRUE(check(Gradient::kScaled).passed());
  EXPECT_THAT(check(Gradient::kLocal).text, HasSubstr("its parameter 0: ratio 2,"));
}

TEST(Loss, ComparesAtThePrecisionOfTheLoss) {
  for (const at::ScalarType dtype : {at::kFloat, at::kHalf, at::kBFloat16}) {
    const auto rounded = [=](Gradient rule) -> LossFunction {
      return [=](const Inputs& inputs, const Group& group) {
        const at::Tensor own = inputs[0].to(dtype);
        const at::Tensor all = impl::all_gather_with_grad(own, group, rule);
        return contrast(own, all).sum().to(at::kDouble).mul(group->getSize()).div(all.size(0));
      };
    };
    const Result result = check_loss(rounded(Gradient::kSum), quick());
    EXPECT_TRUE(result.passed()) << result;
    EXPECT_THAT(result.text, HasSubstr("compared at that precision"));
    EXPECT_EQ(check_loss(rounded(Gradient::kLocal), quick()).verdict, "fail");
  }
}

TEST(Loss, IsInconclusiveWithNothingToCompareWith) {
  for (const Gradient rule : {Gradient::kSum, Gradient::kLocal}) {
    const auto with = [=](at::Tensor (*finish)(const at::Tensor&)) {
      return over_all(rule, finish);
    };
    expect_inconclusive(with([](const at::Tensor& x) { return x.mul(at::rand(x.sizes())).sum(); }),
                        "random");
    expect_inconclusive(
        with([](const at::Tensor& x) { return x.sum().mul(at::rand({}).gt(0.5).add(2)); }),
        "random");
    expect_inconclusive(with([](const at::Tensor& x) { return x.sub(9).log().sum(); }),
                        "not finite");
    expect_inconclusive(with([](const at::Tensor& x) { return x.mul(0).sum(); }), "always zero");
  }
}

TEST(Loss, StartsEachStepWithFreshState) {
  const auto counts_calls = [calls = 0](const Inputs& inputs, const Group& group) mutable {
    return over_all(Gradient::kSum, mean_contrast)(inputs, group).mul(++calls);
  };
  const Result result = check_loss(counts_calls, quick());
  EXPECT_TRUE(result.passed()) << result;
}

TEST(Loss, RefusesWrongOptions) {
  const LossFunction loss = over_all(Gradient::kSum, mean_contrast);
  EXPECT_THROW(check_loss(loss, quick({{"inputs", "labels"}})), std::invalid_argument);
  EXPECT_THROW(check_loss(loss, {.fix = {{"rows", "[0,1]"}}}), std::invalid_argument);
  EXPECT_THROW(check_loss(loss, quick(), {at::Tensor()}), std::invalid_argument);
}

}  // namespace
}  // namespace rankcheck
