#include <rankcheck/impl/distributed_sampler.h>
#include <rankcheck/impl/stratified_sampler.h>

#include <gmock/gmock.h>
#include <rankcheck/reference/samplers.h>
#include <rapidcheck/gtest.h>
#include <torch/data/dataloader.h>
#include <torch/data/datasets/base.h>

#include <fstream>
#include <nlohmann/json.hpp>

namespace rankcheck::impl {
namespace {

using Indices = std::vector<int64_t>;
using testing::HasSubstr;
using testing::ThrowsMessage;

static_assert(std::ranges::input_range<DistributedSampler>);
static_assert(std::ranges::input_range<StratifiedBatchSampler>);

const std::map<std::string, Order> kOrders = {
    {"python", Order::kPython}, {"torch", Order::kTorch}, {"indexed", Order::kIndexed}};

template <typename Range>
auto collect(Range&& range) {
  std::vector<std::ranges::range_value_t<Range>> items;
  for (const auto& item : range) items.push_back(item);
  return items;
}

DistributedSampler ours(const reference::Sharding& s, int64_t rank) {
  DistributedSampler sampler(
      s.size, {s.world, rank, s.shuffle, s.seed, s.drop_last, s.pad, kOrders.at(s.order)});
  sampler.set_epoch(s.epoch);
  return sampler;
}

StratifiedBatchSampler ours(const reference::Stratification& s, int64_t rank) {
  const auto strategy = s.strategy == "oversample" ? Strategy::kOversample : Strategy::kUndersample;
  StratifiedBatchSampler sampler(Groups(s.labels), s.batch_size,
                                 {strategy, s.world, rank, s.seed, s.ignite_length});
  sampler.set_epoch(s.epoch);
  return sampler;
}

nlohmann::json vectors(const std::string& name) {
  nlohmann::json cases = nlohmann::json::parse(std::ifstream("impl/vectors/" + name))["cases"];
  EXPECT_GE(cases.size(), 30);
  return cases;
}

int64_t between(int64_t low, int64_t high) {
  return *rc::gen::resize(100, rc::gen::inRange(low, high + 1));
}

TEST(Samplers, BothShardedSamplersMatchTheVectors) {
  for (const auto& c : vectors("sharded.json")) {
    const reference::Sharding s{c["size"],  c["world"],     c["shuffle"], c["seed"],
                                c["epoch"], c["drop_last"], true,         c["order"]};
    for (int rank = 0; rank < s.world; ++rank) {
      const Indices due = c["ranks"][rank];
      EXPECT_EQ(collect(ours(s, rank)), due) << c;
      EXPECT_EQ(reference::sharded_indices(s, rank), due) << c;
    }
  }
}

TEST(Samplers, BothStratifiedSamplersMatchTheVectors) {
  for (const auto& c : vectors("stratified.json")) {
    const reference::Stratification s{c["labels"], c["batch_size"], c["strategy"], c["world"],
                                      c["seed"],   c["epoch"],      true};
    for (int rank = 0; rank < s.world; ++rank) {
      const std::vector<Indices> due = c["ranks"][rank];
      EXPECT_EQ(collect(ours(s, rank)), due) << c;
      EXPECT_EQ(reference::stratified_batches(s, rank), due) << c;
    }
  }
}

RC_GTEST_PROP(Samplers, ShardedMatchesReferenceFromAnyPosition,
              (bool shuffle, int64_t seed, int64_t epoch, bool drop_last, bool pad)) {
  reference::Sharding s{
      between(0, 1 << between(0, 14)),     between(1, 9), shuffle, seed, epoch, drop_last, pad,
      (*rc::gen::elementOf(kOrders)).first};
  const int64_t rank = between(0, s.world - 1);
  DistributedSampler sampler = ours(s, rank);
  RC_ASSERT(collect(sampler) == reference::sharded_indices(s, rank));

  reference::Sharding alone = s;
  alone.world = 1;
  s.start = between(0, s.size);
  sampler.load_state(ours(alone, 0).state(s.start));
  const Indices rest = reference::sharded_indices(s, rank);
  RC_ASSERT(sampler.pass_size() == std::ssize(rest));
  RC_ASSERT(collect(sampler) == rest);
}

RC_GTEST_PROP(Samplers, StratifiedMatchesReferenceFromAnyBatch,
              (int64_t seed, int64_t epoch, bool oversample, bool ignite_length)) {
  const int64_t groups = between(1, 7);
  reference::Stratification s{
      {},    between(groups, 30), oversample ? "oversample" : "undersample", between(1, 4), seed,
      epoch, ignite_length};
  for (int64_t i = 0, extra = between(0, 200); i < extra; ++i) {
    s.labels.push_back(between(0, between(0, groups - 1)) - 2);
  }
  for (int64_t i = 0; i < groups * s.world; ++i) s.labels.push_back(i % groups - 2);
  const int64_t rank = between(0, s.world - 1);
  auto due = reference::stratified_batches(s, rank);
  StratifiedBatchSampler sampler = ours(s, rank);
  RC_ASSERT(collect(sampler) == due);

  const int64_t done = between(0, std::ssize(due));
  collect(sampler | std::views::take(done));
  StratifiedBatchSampler resumed = ours(s, rank);
  resumed.load_state(sampler.state());
  due.erase(due.begin(), due.begin() + done);
  RC_ASSERT(resumed.pass_size() == std::ssize(due));
  RC_ASSERT(collect(resumed) == due);
}

TEST(Samplers, PaddingWrapsAsOftenAsNeeded) {
  for (int rank = 0; rank < 5; ++rank) {
    EXPECT_EQ(collect(DistributedSampler(2, {.world = 5, .rank = rank, .shuffle = false})),
              Indices{rank % 2});
  }
}

// From torch 2.14.1: randperm(214748364, generator=manual_seed(1))[::50000000].
TEST(Samplers, FollowsTorchWhereItChangesItsMethod) {
  DistributedSampler sampler(214'748'364, {.world = 50'000'000, .seed = 1, .order = Order::kTorch});
  EXPECT_EQ(collect(sampler), (Indices{81757386, 114045925, 1034343, 164727109, 25762322}));
}

// Checkpoints hold states, so neither their keys nor what they lead to may change.
TEST(Samplers, ReadsAStateOfVersionOne) {
  DistributedSampler sampler(1'000'000'000'000, {.seed = 5, .order = Order::kIndexed});
  const SamplerState state = {{"version", 1}, {"size", 1'000'000'000'000},
                              {"order", 3},   {"seed", 5},
                              {"epoch", 2},   {"position", 999'999'999'997}};
  sampler.load_state(state);
  EXPECT_EQ(sampler.state(), state);
  EXPECT_EQ(collect(sampler), (Indices{581268713515, 702589525634, 154040249650}));
}

TEST(Samplers, SettingTheSameEpochKeepsTheCountOfAPass) {
  DistributedSampler sampler(100);
  sampler.load_state(sampler.state(40));
  {
    auto at = sampler.begin();
    for (int read = 1; read < 8; ++read) ++at;
    EXPECT_EQ(*at, collect(DistributedSampler(100))[47]);
    sampler.set_epoch(0);
    EXPECT_EQ(sampler.state().at("position"), 48);
  }
  // Once the pass is over, only a count that the caller gives refers to it.
  sampler.set_epoch(0);
  EXPECT_EQ(sampler.state().at("position"), 0);
  EXPECT_EQ(sampler.state(8).at("position"), 48);
  EXPECT_EQ(sampler.pass_size(), 100);
  sampler.set_epoch(1);
  EXPECT_EQ(sampler.state(8).at("position"), 8);
}

TEST(Samplers, RefusalsNameTheCause) {
  const auto says = [](const char* cause) {
    return ThrowsMessage<std::logic_error>(HasSubstr(cause));
  };
  EXPECT_THAT([] { return DistributedSampler(-1); }, says("size is -1"));
  EXPECT_THAT([] { return DistributedSampler(int64_t{1} << 32); }, says("indexed"));
  EXPECT_THAT([] { DistributedSampler(4).state(5); }, says("consumed is 5"));
  EXPECT_THAT([] { DistributedSampler(4).load_state(DistributedSampler(5).state()); },
              says("'size' is 5"));
  EXPECT_THAT([] { return Groups(std::vector<float>(2, NAN)); }, says("NaN"));
  const auto of = [](const Indices& labels) { return StratifiedBatchSampler(Groups(labels), 2); };
  EXPECT_THAT([&] { of({0, 0, 1}).load_state(of({0, 1, 0}).state()); }, says("'labels'"));
}

struct Numbers : torch::data::datasets::BatchDataset<Numbers, Indices> {
  Indices get_batch(at::ArrayRef<size_t> indices) override {
    return {indices.begin(), indices.end()};
  }
  std::optional<size_t> size() const override { return 7; }
};

template <typename Loader>
std::vector<Indices> batches_of(Loader& loader) {
  std::vector<Indices> batches;
  for (const Indices& batch : loader) batches.push_back(batch);
  return batches;
}

TEST(Samplers, FeedLibtorchsDataLoader) {
  const auto options = torch::data::DataLoaderOptions(3).workers(2);
  DistributedSampler sharded(7, {.world = 2, .rank = 1, .shuffle = false});
  const auto plain = torch::data::make_data_loader(Numbers(), LoaderSampler(sharded), options);
  EXPECT_EQ(batches_of(*plain), (std::vector<Indices>{{1, 3, 5}, {0}}));
  sharded.load_state(sharded.state(2));
  EXPECT_EQ(batches_of(*plain), (std::vector<Indices>{{5, 0}}));

  const std::vector<std::string> labels = {"a", "a", "b", "a", "b", "a", "a"};
  StratifiedBatchSampler stratified(Groups(labels), 2);
  const auto mixed = torch::data::make_data_loader(Numbers(), LoaderSampler(stratified), options);
  for (const int epoch : {0, 1}) {
    stratified.set_epoch(epoch);
    EXPECT_EQ(batches_of(*mixed),
              reference::stratified_batches(
                  {.labels = {0, 0, 1, 0, 1, 0, 0}, .batch_size = 2, .epoch = epoch}, 0));
  }
}

TEST(Samplers, CountWhatLibtorchsWorkersDrawAhead) {
  for (const size_t workers : {0, 2}) {
    DistributedSampler sampler(7, {.shuffle = false});
    const auto loader = torch::data::make_data_loader(
        Numbers(), LoaderSampler(sampler), torch::data::DataLoaderOptions(1).workers(workers));
    auto batch = loader->begin();
    EXPECT_EQ(*batch, Indices{0});
    EXPECT_EQ(sampler.state().at("position"), workers == 0 ? 1 : 5);
    EXPECT_EQ(sampler.state(1).at("position"), 1);
  }
}

}  // namespace
}  // namespace rankcheck::impl
