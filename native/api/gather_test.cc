// The C++ API, as a user's test calls it.
#include <gmock/gmock.h>
#include <rankcheck/harness/data/json.h>
#include <rankcheck/properties/collective.h>
#include <rankcheck/properties/gather.h>

#include <csignal>
#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace rankcheck {
namespace {

using testing::HasSubstr;

at::Tensor equal_rows(const at::Tensor& x, const Group& group) {
  std::vector<at::Tensor> mine = {x.detach().contiguous()};
  std::vector<std::vector<at::Tensor>> parts(1);
  for (int rank = 0; rank < group->getSize(); ++rank) parts[0].push_back(at::empty_like(mine[0]));
  group->allgather(parts, mine)->wait();
  parts[0][group->getRank()] = x;
  return at::cat(parts[0]);
}

Options quick(std::map<std::string, std::string> contract = {}) {
  return {.contract = std::move(contract),
          .cases = 150,
          .max_world = 4,
          .seed = 1,
          .timeout = 60,
          .fixtures = ""};
}

TEST(CheckGather, PassesASoundOne) {
  const Result result = check_gather(equal_rows, quick({{"rows", "equal"}}));
  EXPECT_TRUE(result.passed()) << result;
  EXPECT_THAT(result.text, HasSubstr("gradient=local (inferred)"));
}

TEST(CheckGather, ShrinksConfirmsAndReplaysAFault) {
  Options options = quick();
  options.fixtures = testing::TempDir() + "rankcheck-gather-test-" + std::to_string(::getpid());
  const Result result = check_gather(equal_rows, options);
  EXPECT_EQ(result.verdict, "fail");
  EXPECT_THAT(result.text, HasSubstr("smallest case: 2 ranks, rows [1, 2], float32"));
  EXPECT_THAT(result.text, HasSubstr("--contract rows=equal"));
  EXPECT_THAT(result.text, HasSubstr("on Gloo: "));
  options.replay = harness::parse_json(result.json)["checks"][0]["properties"][0]["fixture"];
  EXPECT_EQ(check_gather(equal_rows, options).verdict, "fail");
  std::filesystem::remove_all(options.fixtures);
}

TEST(CheckGather, SurvivesACrashAndAHang) {
  const auto crashing = [](const at::Tensor& x, const Group& group) {
    if (group->getRank() == 1) std::raise(SIGSEGV);
    return equal_rows(x, group);
  };
  EXPECT_THAT(check_gather(crashing, quick()).text, HasSubstr("rank 1 crashed"));
  Options options = quick();
  options.timeout = 0.3;
  const auto hanging = [](const at::Tensor& x, const Group&) {
    for (;;) ::pause();
    return x;
  };
  EXPECT_THAT(check_gather(hanging, options).text, HasSubstr("rank 0 did not finish"));
}

TEST(CheckGather, RefusesWrongOptions) {
  EXPECT_THAT([] { check_gather(equal_rows, quick({{"row", "equal"}})); },
              testing::ThrowsMessage<std::invalid_argument>(HasSubstr("did you mean 'rows'")));
  EXPECT_THROW(check_gather(equal_rows, {.cases = 0}), std::invalid_argument);
}

TEST(CheckCollective, TakesARanksPartAndTheLocalForm) {
  const Result part = check_collective("all_gather", equal_rows, quick({{"gradient", "identity"}}));
  EXPECT_TRUE(part.passed()) << part;
  const auto shared = [](const std::vector<at::Tensor>& inputs) {
    return std::vector(inputs.size(), at::cat(inputs));
  };
  EXPECT_THAT(check_collective("all_gather", shared, quick()).text, HasSubstr("FAIL  no-aliasing"));
}

}  // namespace
}  // namespace rankcheck
