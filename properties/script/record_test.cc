// A script's record, on made-up events of sound runs that are then spoilt at random.
#include <gtest/gtest.h>
#include <rankcheck/harness/model/draw.h>
#include <rankcheck/properties/script/record.h>

#include <deque>
#include <numeric>

namespace rankcheck::properties {
namespace {

using namespace harness;

constexpr int kRuns = 200;
constexpr ScriptTerms kTerms = {ScriptTerms::kWrapped, true, ScriptTerms::kShared};

using Events = std::vector<std::deque<Json>>;  // by rank

// The ranks' events may arrive in any order that keeps each rank's own.
ScriptRecord record_of(Events events, Draw& draw) {
  ScriptRecord record({.world = std::ssize(events)}, kTerms, Mode::kSim);
  while (!std::ranges::all_of(events, &std::deque<Json>::empty)) {
    const auto rank = static_cast<int>(draw.uniform(0, std::ssize(events) - 1));
    if (events[rank].empty()) continue;
    record.saw(rank, events[rank].front());
    events[rank].pop_front();
  }
  record.end();
  return record;
}

Json step_event(int64_t world, int64_t step, int64_t calls, int64_t batch) {
  Ints members(world);
  std::iota(members.begin(), members.end(), 0);
  const Json set = {{"sort", "ddp"},  {"members", members},       {"model", 0},
                    {"calls", calls}, {"after", {calls, -calls}}, {"names", Names{"w", "b"}}};
  return {{"what", "step"},
          {"step", step},
          {"optimizer", 0},
          {"where", "t.py:9"},
          {"settings", ""},
          {"batch", batch},
          {"sets", Json::array({set})}};
}

Events sound_steps(int64_t world, int64_t steps) {
  Events events(world);
  for (int64_t rank = 0; rank < world; ++rank) {
    for (int64_t step = 1; step <= steps; ++step)
      events[rank].push_back(step_event(world, step, step, 100 * step + rank));
  }
  return events;
}

TEST(ScriptRecordTest, FindsASpoiltReplicaAtItsStep) {
  Draw draw(1);
  for (int run = 0; run < kRuns; ++run) {
    const int64_t world = draw.uniform(2, 5);
    const int64_t steps = draw.uniform(1, 20);
    Events events = sound_steps(world, steps);
    const ScriptRecord sound = record_of(events, draw);
    ASSERT_FALSE(sound.replicas.drift);
    ASSERT_EQ(sound.replicas.compared, steps);

    const int64_t rank = draw.uniform(0, world - 1);
    const int64_t step = draw.uniform(1, steps);
    const int64_t parameter = draw.uniform(0, 1);
    events[rank][step - 1]["sets"][0]["after"][parameter] = draw.one_in(2) ? Json(0) : Json();
    const Drift drift = record_of(events, draw).replicas.drift.value_or(Drift());
    ASSERT_EQ(drift.parameter, parameter == 0 ? "w" : "b");
    ASSERT_EQ(drift.steps[0], step);
    ASSERT_EQ(std::ranges::count(drift.ranks, rank), 1);
  }
}

TEST(ScriptRecordTest, PairsStepsByTheCollectivesBeforeThem) {
  Draw draw(1);
  const ScriptRecord record =
      record_of({{step_event(2, 1, 1, 1), step_event(2, 2, 2, 2), step_event(2, 3, 3, 3)},
                 {step_event(2, 1, 1, 4), step_event(2, 2, 3, 5)}},
                draw);
  EXPECT_FALSE(record.replicas.drift);
  EXPECT_EQ(record.replicas.compared, 2);
}

Json use_event(const char* use, double time, int64_t calls) {
  return {{"what", "file"}, {"use", use},   {"path", "./f"},  {"line", use}, {"where", use},
          {"nth", 0},       {"time", time}, {"calls", calls}, {"found", 1},  {"existed", true}};
}

// One rank writes a file, some calls meet, and another rank reads it.
TEST(ScriptRecordTest, UsesOfAFileRaceUnlessAChainOfCallsOrdersThem) {
  Draw draw(1);
  int ordered = 0;
  for (int run = 0; run < kRuns; ++run) {
    const auto world = static_cast<int>(draw.uniform(2, 4));
    ScriptRecord record({.world = world}, kTerms, Mode::kSim);
    record.saw(0, use_event("fill", 1, 0));
    std::set<int> informed = {0};
    const int64_t calls = draw.uniform(0, 4);
    for (int64_t call = 0; call < calls; ++call) {
      const auto from = static_cast<int>(draw.uniform(0, world - 1));
      const auto to = static_cast<int>((from + draw.uniform(1, world - 1)) % world);
      record.met({{from, from == 0 ? 1 : 0, true, false}, {to, to == 0 ? 1 : 0, false, true}});
      if (informed.contains(from)) informed.insert(to);
    }
    record.saw(world - 1, use_event("read", 2, calls));
    record.end();
    ASSERT_EQ(record.files.races.empty(), informed.contains(world - 1));
    ordered += record.files.races.empty() ? 1 : 0;
  }
  EXPECT_GT(ordered, kRuns / 10);
  EXPECT_LT(ordered, kRuns - kRuns / 10);
}

void add_pass(std::deque<Json>& events, const char* where, const Ints& order, bool trains) {
  const auto pass = std::ssize(events);
  events.push_back({{"what", "pass"},
                    {"pass", pass},
                    {"where", where},
                    {"size", 1000},
                    {"choices", 1000},
                    {"shuffles", true},
                    {"epoch", 0},
                    {"dataset", 0},
                    {"length", 1}});
  events.push_back({{"what", "batch"}, {"pass", pass}, {"order", order}});
  if (!trains) return;
  events.push_back({{"what", "forward"}, {"learns", true}});
  events.push_back({{"what", "step"}, {"step", 1}, {"optimizer", 0}, {"sets", Json::array()}});
}

TEST(ScriptRecordTest, OnlyALoaderThatTrainsMustReshuffle) {
  const auto repeat_at = [](const Ints& second_epoch) {
    Events events(1);
    for (const Ints& order : {Ints{1, 2, 3, 4}, second_epoch}) {
      add_pass(events[0], "look", {9, 8, 7, 6}, false);
      add_pass(events[0], "train", order, true);
    }
    Draw draw(1);
    return record_of(events, draw).loaders.repeat.value_or(Repeat()).where;
  };
  EXPECT_EQ(repeat_at({4, 2, 3, 1}), "");
  EXPECT_EQ(repeat_at({1, 2, 3, 4}), "train");
}

}  // namespace
}  // namespace rankcheck::properties
