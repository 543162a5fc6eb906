// A huge set-up, on fake ranks whose order follows the global generators when they are told to.
#include <gmock/gmock.h>
#include <rankcheck/harness/ranks/fake_ranks.h>
#include <rankcheck/harness/search/check.h>
#include <rankcheck/properties/registry.h>

#include <numeric>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr int64_t kWorld = 256;
constexpr int64_t kShare = 320;

Report check_huge(std::optional<bool> varies_if_shuffle_is, Json fixed = Json::object()) {
  const auto behave = [&](const FakeRanks::Asked& asked, Run& run) {
    for (RankRecord& rank : run.ranks) {
      const Json task = rank.result;
      Ints indices(kShare);
      std::iota(indices.begin(), indices.end(), kShare * task.at("rank").get<int64_t>());
      if (task.at("options").at("shuffle").get<bool>() == varies_if_shuffle_is)
        std::ranges::rotate(indices, indices.begin() + (asked.job.rng_seed % kShare));
      rank.result = {{"passes", {{{"seed", 0}, {"epoch", 0}, {"indices", indices}}}}};
    }
  };
  FakeRanks ranks(behave, {{"takes", {"size", "world", "rank", "shuffle"}}});
  CheckOptions options{.contract = {{"remainder", "pad"}}, .fixed = std::move(fixed)};
  options.fixed.update({{"size", kShare * kWorld}, {"world", kWorld}});
  options.modes = Modes::kSim;
  return check(sampler_kind(), ranks, options);
}

PropertyReport repeatable_in(const Report& report) {
  return *std::ranges::find(report.properties, "repeatable", &PropertyReport::name);
}

TEST(HugeSampler, RunsOnlyItsShuffledCaseTwiceAndSaysSo) {
  const Report report = check_huge(std::nullopt);
  EXPECT_EQ(report.count(Status::kFailed), 0);
  EXPECT_EQ(report.cases, 2);
  EXPECT_EQ(repeatable_in(report).cases, 1);
  EXPECT_THAT(report.untried, testing::Contains(testing::HasSubstr("--fix runs=2")));
  EXPECT_EQ(repeatable_in(check_huge(true)).status, Status::kFailed);
}

TEST(HugeSampler, RunsTheOtherTwiceIfAskedOrIfItIsTheOnlyOne) {
  EXPECT_EQ(repeatable_in(check_huge(false, {{"runs", 2}})).status, Status::kFailed);
  EXPECT_EQ(repeatable_in(check_huge(false, {{"shuffle", false}})).status, Status::kFailed);
  EXPECT_EQ(repeatable_in(check_huge(std::nullopt, {{"runs", 2}})).cases, 2);
}

TEST(HugeSampler, ASavedCaseRunsTwiceAndASmallOneAlways) {
  const Json saved = {{"world", kWorld}, {"size", kShare * kWorld}, {"shuffle", false}};
  EXPECT_FALSE(sampler_kind().read(saved).data.contains("runs"));
  EXPECT_THROW(sampler_kind().read({{"world", 2}, {"size", 4}, {"runs", 1}}), UsageError);
}

}  // namespace
}  // namespace rankcheck::properties
