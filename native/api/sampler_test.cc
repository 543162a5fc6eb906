#include <gmock/gmock.h>
#include <rankcheck/harness/data/json.h>
#include <rankcheck/properties/sampler.h>
#include <rankcheck/reference/samplers.h>
#include <torch/data/samplers/distributed.h>

namespace rankcheck {
namespace {

using harness::Json;
using testing::HasSubstr;

const Options kQuick = {.cases = 150, .max_world = 4, .seed = 1, .fixtures = ""};

// The smallest counterexample to a property, or null.
Json counterexample(const Result& result, std::string_view property) {
  const Json report = Json::parse(result.json);
  for (const Json& entry : report["checks"][0]["properties"]) {
    if (entry["name"] == property && entry["verdict"] == "fail") return entry["counterexample"];
  }
  return {};
}

SamplerSubject libtorchs(bool allow_duplicates) {
  const auto run = [=](const SamplerSetup& setup) {
    torch::data::samplers::DistributedRandomSampler sampler(setup.size, setup.world, setup.rank,
                                                            allow_duplicates);
    sampler.set_epoch(setup.epoch);
    sampler.reset();
    SamplerEpoch epoch;
    while (const auto index = sampler.next(1)) epoch.indices.push_back(index->front());
    return epoch;
  };
  return {run, {"epoch"}};
}

SamplerEpoch sharded(const SamplerSetup& s) {
  return {reference::sharded_indices({s.size, s.world, s.shuffle, s.seed, s.epoch, s.drop_last},
                                     s.rank)};
}

SamplerSubject stratified(bool ignite_length) {
  const auto run = [=](const SamplerSetup& s) {
    return SamplerEpoch{
        .batches = reference::stratified_batches(
            {s.labels, s.batch_size, s.strategy, s.world, s.seed, s.epoch, ignite_length}, s.rank)};
  };
  return {run, {"seed", "epoch", "strategy"}};
}

TEST(CheckSampler, FindsLibtorchsIndexOutOfRange) {
  const Result result = check_sampler(libtorchs(true), kQuick);
  const Json smallest = counterexample(result, "in-range");
  ASSERT_TRUE(smallest.is_object()) << result;
  EXPECT_EQ(smallest["size"], 1);
  EXPECT_EQ(smallest["world"], 3);
}

TEST(CheckSampler, FindsTheTailThatLibtorchAlwaysDrops) {
  const Result result = check_sampler(libtorchs(false), kQuick);
  const Json smallest = counterexample(result, "no-starvation");
  ASSERT_TRUE(smallest.is_object()) << result;
  EXPECT_EQ(smallest["size"], 3);
  EXPECT_EQ(smallest["world"], 2);
}

TEST(CheckSampler, PassesASoundOneAndCountsItsPadding) {
  Options options = kQuick;
  const SamplerSubject subject{sharded, {"shuffle", "seed", "epoch", "drop_last"}};
  const Result searched = check_sampler(subject, options);
  EXPECT_TRUE(searched.passed()) << searched;

  options.cases = 2;
  options.fix = {{"size", "10001"}, {"world", "4"}};
  EXPECT_THAT(check_sampler(subject, options).text, HasSubstr("3 samples padded"));
  options.fix["drop_last"] = "true";
  EXPECT_THAT(check_sampler(subject, options).text, HasSubstr("1 sample lost"));
}

TEST(CheckSampler, FindsAStateThatIsIgnored) {
  const Result result = check_sampler({sharded, {"epoch", "state"}}, kQuick);
  EXPECT_EQ(counterexample(result, "resumes")["size"], 2) << result;
}

TEST(CheckSampler, RefusesAnUnknownOption) {
  EXPECT_THROW(check_sampler({sharded, {"epochs"}}), std::invalid_argument);
}

TEST(CheckStratified, FindsThatIgnitesLengthRepeatsSamples) {
  const Result sound = check_stratified(stratified(false), kQuick);
  EXPECT_TRUE(sound.passed()) << sound;

  const Result result = check_stratified(stratified(true), kQuick);
  Json smallest = counterexample(result, "undersample-no-repeats");
  EXPECT_EQ(smallest["labels"], Json({0, 0, 1, 1})) << result;
  EXPECT_EQ(smallest["batch_size"], 3);
}

}  // namespace
}  // namespace rankcheck
