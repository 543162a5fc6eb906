// A script's properties, on made-up events of sound runs that are then spoilt at random.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <rankcheck/harness/data/packed.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/script/parts.h>
#include <rankcheck/properties/script/races.h>

#include <deque>
#include <numeric>

namespace rankcheck::properties::script {
namespace {

using namespace harness;
using testing::HasSubstr;

constexpr int kRuns = 200;

using Event = std::variant<Step, Settled, PassBegun, BatchFetched, Forward>;
using Events = std::vector<std::deque<Event>>;  // by rank

struct MadeUp {
  Scope scope{Contract(script_kind().contract_keys, {})};
  Case c;
  Jobs jobs;
  Observation observation{1};

  explicit MadeUp(int64_t world) : c(script_kind().read({{"world", world}})) {
    scope.terms = script_kind().terms(scope);
    jobs = {job_of(c.as<ScriptCase>(), scope)};
    observation[0].watcher = jobs[0].launch.value_or(Launch()).watch(Mode::kSim);
  }
  History& history() { return dynamic_cast<History&>(*observation[0].watcher); }
};

// The ranks' events may arrive in any order that keeps each rank's own.
Outcome judged(const ScriptProperty& property, Events events, Draw& draw) {
  MadeUp run(std::ssize(events));
  run.scope.learnt = Learnt{.does_combine = true};  // which would take a probe
  while (!std::ranges::all_of(events, &std::deque<Event>::empty)) {
    const auto rank = static_cast<int>(draw.uniform(0, std::ssize(events) - 1));
    if (events[rank].empty()) continue;
    if (const auto* step = std::get_if<Settled>(&events[rank].front()))
      run.history().tell(rank, Step{step->number});
    std::visit([&](const auto& event) { run.history().tell(rank, event); }, events[rank].front());
    events[rank].pop_front();
  }
  run.history().end();
  return property.judge({run.scope, run.c, run.jobs, run.observation});
}

Settled step_of(int64_t world, int64_t number, int64_t calls, int64_t batch,
                ParameterSet::Sort sort = ParameterSet::kDdp) {
  ParameterSet set{.sort = sort,
                   .members = Ints(world),
                   .calls = calls,
                   .names = {"w", "b"},
                   .values = {calls, -calls},
                   .before = {calls - 1, 1 - calls},
                   .stepped = Digests(2),
                   .midway = Digests(2),
                   .gradients = Digests(2)};
  std::iota(set.members.begin(), set.members.end(), 0);
  return {.number = number, .where = "t.py:9", .batch = batch, .reductions = 1, .sets = {set}};
}

Events sound_steps(int64_t world, int64_t steps, ParameterSet::Sort sort = ParameterSet::kDdp) {
  Events events(world);
  for (int64_t rank = 0; rank < world; ++rank) {
    for (int64_t step = 1; step <= steps; ++step)
      events[rank].emplace_back(step_of(world, step, step, 100 * step + rank, sort));
  }
  return events;
}

ParameterSet& set_at(Events& events, int64_t rank, int64_t step) {
  return std::get<Settled>(events[rank][step - 1]).sets[0];
}

TEST(HistoryTest, FindsASpoiltReplicaAtItsStep) {
  Draw draw(1);
  for (int run = 0; run < kRuns; ++run) {
    const int64_t world = draw.uniform(2, 5);
    const int64_t steps = draw.uniform(1, 20);
    Events events = sound_steps(world, steps);
    ASSERT_EQ(judged(replicas_agree(), events, draw).state, Outcome::kHolds);

    const int64_t rank = draw.uniform(0, world - 1);
    const int64_t step = draw.uniform(1, steps);
    const int64_t parameter = draw.uniform(0, 1);
    set_at(events, rank, step).values[parameter] = draw.one_in(2) ? Digest(0) : Digest();
    ASSERT_THAT(
        judged(replicas_agree(), events, draw).message,
        HasSubstr(fmt::format("{} differs between rank 0 and rank {} after step {},",
                              parameter == 0 ? "w" : "b", std::max<int64_t>(1, rank), step)));
  }
}

TEST(HistoryTest, AWeightIsAReplicaOnceItHasBeenKeptEqualOnDifferentData) {
  Draw draw(1);
  const auto parted_at = [&](int64_t step, bool has_same_data) {
    Events events = sound_steps(2, 4, ParameterSet::kOther);
    if (has_same_data) events[1] = events[0];
    for (int64_t later = step; later <= 4; ++later) {
      set_at(events, 1, later).values[1] = 100 + later;
      if (later > step) set_at(events, 1, later).before[1] = 99 + later;
    }
    return judged(replicas_agree(), events, draw);
  };
  EXPECT_THAT(parted_at(2, false).message, HasSubstr("kept it equal through 1 step"));
  EXPECT_EQ(parted_at(1, false).state, Outcome::kHolds);
  EXPECT_NE(parted_at(2, true).state, Outcome::kBroken);
}

TEST(HistoryTest, ReplicasMayPartOnlyWhileTheySkipTheirCollectivesAndMustMeetAgain) {
  Draw draw(1);
  const auto parted_at = [&](int64_t step, int64_t reductions) {
    Events events = sound_steps(2, 4);
    set_at(events, 1, step).values[0] = 100;
    for (auto& own : events) std::get<Settled>(own[step - 1]).reductions = reductions;
    return judged(replicas_agree(), events, draw).state;
  };
  EXPECT_EQ(parted_at(2, 0), Outcome::kHolds);
  EXPECT_EQ(parted_at(2, 1), Outcome::kBroken);
  EXPECT_EQ(parted_at(4, 0), Outcome::kBroken);
}

TEST(HistoryTest, NanIsNoAgreement) {
  Draw draw(1);
  Events events = sound_steps(2, 1);
  for (auto& own : events) std::get<Settled>(own[0]).not_finite = "w";
  EXPECT_EQ(judged(replicas_agree(), events, draw).state, Outcome::kUnknown);
}

TEST(HistoryTest, PairsStepsByTheCollectivesBeforeThem) {
  Draw draw(1);
  const Events events = {{step_of(2, 1, 1, 1), step_of(2, 2, 2, 2), step_of(2, 3, 3, 3)},
                         {step_of(2, 1, 1, 4), step_of(2, 2, 3, 5)}};
  EXPECT_EQ(judged(replicas_agree(), events, draw).state, Outcome::kHolds);
}

TEST(HistoryTest, FindsTheSameBatchesOnlyIfEveryStepHasThem) {
  Draw draw(1);
  Events events = sound_steps(2, 5);
  for (size_t step = 0; step < 5; ++step) {
    ASSERT_EQ(judged(data_sharded(), events, draw).state, Outcome::kHolds);
    events[1][step] = events[0][step];
  }
  EXPECT_EQ(judged(data_sharded(), events, draw).state, Outcome::kBroken);
}

Json use_event(const char* use, double time, int64_t calls) {
  return {{"what", "file"}, {"use", use},      {"path", "./f"},  {"line", use},
          {"where", use},   {"nth", 0},        {"time", time},   {"calls", calls},
          {"found", 1},     {"existed", true}, {"failed", false}};
}

// One rank writes a file, some calls meet, and another rank reads it.
TEST(HistoryTest, UsesOfAFileRaceUnlessAChainOfCallsOrdersThem) {
  Draw draw(1);
  int ordered = 0;
  for (int run = 0; run < kRuns; ++run) {
    const auto world = static_cast<int>(draw.uniform(2, 4));
    MadeUp made(world);
    History& history = made.history();
    history.saw(0, use_event("fill", 1, 0));
    std::set<int> informed = {0};
    const int64_t calls = draw.uniform(0, 4);
    for (int64_t call = 0; call < calls; ++call) {
      const auto from = static_cast<int>(draw.uniform(0, world - 1));
      const auto to = static_cast<int>((from + draw.uniform(1, world - 1)) % world);
      history.met({{from, from == 0 ? 1 : 0, true, false}, {to, to == 0 ? 1 : 0, false, true}});
      if (informed.contains(from)) informed.insert(to);
    }
    history.saw(world - 1, use_event("read", 2, calls));
    history.end();
    const bool is_ordered = history.get<Races>().found.empty();
    ASSERT_EQ(is_ordered, informed.contains(world - 1));
    ordered += is_ordered ? 1 : 0;
  }
  EXPECT_GT(ordered, kRuns / 10);
  EXPECT_LT(ordered, kRuns - kRuns / 10);
}

TEST(HistoryTest, RefusesAnEventThatItDoesNotKnowOrThatLacksAField) {
  MadeUp made(2);
  EXPECT_THROW(made.history().saw(0, {{"what", "stp"}}), ProtocolError);
  EXPECT_ANY_THROW(made.history().saw(0, {{"what", "lock"}, {"path", "./f"}}));
}

void add_pass(std::deque<Event>& events, const char* where, const Ints& order, bool trains) {
  const auto pass = std::ssize(events);
  events.emplace_back(PassBegun{
      .pass = pass, .where = where, .size = 1000, .shuffles = true, .choices = 1000, .epoch = 0});
  events.emplace_back(BatchFetched{pass, order});
  if (!trains) return;
  events.emplace_back(Forward{true});
  events.emplace_back(Step{1});
}

TEST(HistoryTest, OnlyALoaderThatTrainsMustReshuffle) {
  const auto with_second_epoch = [](const Ints& second) {
    Events events(1);
    for (const Ints& order : {Ints{1, 2, 3, 4}, second}) {
      add_pass(events[0], "look", {9, 8, 7, 6}, false);
      add_pass(events[0], "train", order, true);
    }
    Draw draw(1);
    return judged(reshuffles(), events, draw);
  };
  EXPECT_EQ(with_second_epoch({4, 2, 3, 1}).state, Outcome::kHolds);
  EXPECT_THAT(with_second_epoch({1, 2, 3, 4}).message, HasSubstr("the loader at train asks"));
}

}  // namespace
}  // namespace rankcheck::properties::script
