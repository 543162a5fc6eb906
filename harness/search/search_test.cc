// The search, shrinking and triage, on ranks that are a function.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <rankcheck/harness/process/peer.h>
#include <rankcheck/harness/ranks/fake_ranks.h>
#include <rankcheck/harness/search/check.h>
#include <rankcheck/harness/search/pipeline.h>
#include <rankcheck/harness/search/toy_kind.h>
#include <rankcheck/harness/search/verdict.h>

namespace rankcheck::harness {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;
using Asked = FakeRanks::Asked;

Report search(FakeRanks& ranks, const CheckOptions& options = {.cases = 200}) {
  return check(ToyKind(), ranks, options);
}

// Ranks that return a wrong size where `is_wrong`.
FakeRanks wrong_where(std::function<bool(const Json& task, const Asked& asked)> is_wrong) {
  return FakeRanks([is_wrong = std::move(is_wrong)](const Asked& asked, harness::Run& run) {
    if (is_wrong(asked.job.tasks[0], asked)) run.ranks[0].result["size"] = -1;
  });
}

Names smallest_cases(const Report& report) {
  Names cases;
  for (const PropertyReport& property : report.properties) {
    if (property.finding) cases.push_back(property.finding->summary);
  }
  return cases;
}

TEST(Search, PassesASoundSubjectInBothModes) {
  FakeRanks ranks = wrong_where([](const Json&, const Asked&) { return false; });
  const Report report = search(ranks);
  EXPECT_EQ(verdict_of(report), Verdict::kPass);
  EXPECT_EQ(report.sim_cases, 200);
  EXPECT_GT(report.real_cases, 10);
  EXPECT_EQ(std::ssize(ranks.asked()), report.sim_cases + report.real_cases);
}

TEST(Search, RepeatsItselfUnderOneSeed) {
  const auto tasks = [](uint64_t seed) {
    FakeRanks ranks([](const Asked&, harness::Run&) {});
    search(ranks, {.cases = 200, .seed = seed});
    std::vector<Json> firsts;
    for (const Asked& asked : ranks.asked()) firsts.push_back(asked.job.tasks[0]);
    return firsts;
  };
  EXPECT_EQ(tasks(1), tasks(1));
  EXPECT_NE(tasks(1), tasks(2));
}

TEST(Search, RunsFewerCasesAheadWhenTheirTensorsAreBig) {
  struct Weighty : ToyKind {
    size_t bytes = 0;
    Jobs next_jobs(const Trial& trial) const override {
      if (!trial.jobs.empty()) return {};
      return {{.tasks = {trial.c.data, Json::array({Json::binary(std::vector<uint8_t>(bytes))})}}};
    }
  };
  struct Counting : FakeRanks {
    using FakeRanks::FakeRanks;
    size_t most = 0;
    void start(const std::vector<Ahead>& jobs, const RunOptions& /*options*/) override {
      most = std::max(most, jobs.size());
    }
  };
  const auto largest_batch = [](size_t bytes) {
    Weighty kind;
    kind.bytes = bytes;
    Counting ranks([](const Asked&, harness::Run&) {});
    CaseRunner runner(kind, ranks, {Contract(kind.contract_keys, {})}, 10);
    Pipeline pipeline(runner, Mode::kSim, [&] { return kind.read({{"world", 2}}); }, 60, 2);
    for (int done = 0; done < 60; ++done) pipeline.next();
    return ranks.most;
  };
  EXPECT_GT(largest_batch(1), 8);
  EXPECT_EQ(largest_batch(2 << 20), 4);
}

TEST(Search, AsksForJobsUntilThereAreNoneAndLetsAProbeBreakDown) {
  struct Probing : ToyKind {
    Jobs next_jobs(const Trial& trial) const override {
      if (trial.jobs.empty()) return ToyKind::next_jobs(trial);
      if (trial.observation.back().culprit) return {};
      return {{.role = Role::kProbe, .tasks = {trial.jobs.size(), 0}}};
    }
  };
  FakeRanks ranks([](const Asked& asked, harness::Run& run) {
    if (asked.job.tasks[0] != 3) return;
    run.ranks[0].ending = Ending::kRaised;
    run.culprit = 0;
  });
  EXPECT_EQ(verdict_of(check(Probing(), ranks, {.modes = Modes::kSim, .cases = 5})),
            Verdict::kPass);
  EXPECT_EQ(ranks.asked().size(), 5 * 4);
}

TEST(Search, IsInDoubtOfWhatItsOwnCodeCouldNotSee) {
  const auto verdict = [](const char* topic, int64_t size) {
    FakeRanks ranks([&](const Asked&, harness::Run& run) {
      run.blind[topic] = "it raised";
      run.ranks[0].result["size"] = size;
    });
    return verdict_of(search(ranks, {.fixed = {{"size", 1}}, .cases = 5}));
  };
  for (const char* needed : {"sizes", kWholeRun}) {
    EXPECT_EQ(verdict(needed, 1), Verdict::kInconclusive);
    EXPECT_EQ(verdict(needed, -1), Verdict::kInconclusive);
  }
  EXPECT_EQ(verdict("colours", 1), Verdict::kPass);
  EXPECT_EQ(verdict("colours", -1), Verdict::kFail);
}

TEST(Search, KeepsToPinnedFields) {
  FakeRanks ranks = wrong_where([](const Json& task, const Asked&) { return task["size"] != 7; });
  EXPECT_EQ(verdict_of(search(ranks, {.fixed = {{"size", 7}}, .cases = 50})), Verdict::kPass);
  EXPECT_THROW(search(ranks, {.fixed = {{"size", -1}}}), UsageError);
}

// The distinct values of these fields, together, in the first cases of a search.
size_t distinct(const FakeRanks& ranks, const Names& fields, size_t cases) {
  std::set<std::string> seen;
  for (size_t index = 0; index < cases; ++index) {
    std::string values;
    for (const std::string& field : fields)
      values += to_text(ranks.asked()[index].job.tasks[0][field]) + " ";
    seen.insert(values);
  }
  return seen.size();
}

TEST(Order, ReachesEveryValueAndThenEveryPair) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    FakeRanks ranks([](const Asked&, harness::Run&) {});
    search(ranks, {.modes = Modes::kSim, .cases = 60, .seed = seed});
    EXPECT_EQ(distinct(ranks, {"world"}, 10), 8);
    EXPECT_EQ(distinct(ranks, {"colour"}, 10), 3);
    EXPECT_EQ(distinct(ranks, {"world", "colour"}, 45), 8 * 3);
  }
}

TEST(Order, TriesTheSizesThatTheSourceNames) {
  FakeRanks ranks(
      [](const Asked& asked, harness::Run& run) {
        if (asked.job.tasks[0]["size"] == 2999) run.ranks[0].result["size"] = -1;
      },
      {{"numbers", {3000, 70'001}}});
  const Report report = search(ranks, {.cases = 20});
  EXPECT_THAT(smallest_cases(report), ElementsAre("1 ranks, 2999 plain"));
  EXPECT_THAT(report.untried, Contains("the sizes 70001 from its source"));
}

TEST(Coverage, SaysWhatAShortSearchLeftOut) {
  FakeRanks ranks(
      [](const Asked&, harness::Run& run) {
        run.ranks[0].lines = parse_json(R"({"known": {"a.py": [1, 2]}, "ran": {"a.py": [1]}})");
      },
      {{"defaults", {"bucket"}}});
  const Report report = search(ranks, {.cases = 1});
  EXPECT_EQ(report.tried["colour"], Json::array({"plain"}));
  EXPECT_EQ(report.tried["world"]["max"], 2);
  EXPECT_THAT(report.untried, ElementsAre(HasSubstr("bucket"), "world=1,3,4,5,6,7,8", "size=0,2",
                                          "colour=red,neon"));
  EXPECT_THAT(report.unreached, ElementsAre(std::pair<std::string, int64_t>("a.py", 2)));
  EXPECT_THAT(search(ranks).untried, ElementsAre(HasSubstr("bucket")));
}

TEST(UnpromisedUses, WhatNeedsAnUnpromisedLevelIsAWarningUnlessItIsPinned) {
  FakeRanks ranks =
      wrong_where([](const Json& task, const Asked&) { return task["colour"] == "neon"; });
  const Report report = search(ranks);
  EXPECT_EQ(verdict_of(report), Verdict::kPass);
  EXPECT_THAT(report.warnings,
              ElementsAre(testing::AllOf(HasSubstr("Only in neon"), HasSubstr("1 ranks, 1 neon"),
                                         HasSubstr("colours=plain"))));
  EXPECT_EQ(verdict_of(search(ranks, {.fixed = {{"colour", "neon"}}})), Verdict::kFail);
}

TEST(UnpromisedUses, AnUnpromisedLevelHidesNoFault) {
  FakeRanks ranks = wrong_where([](const Json& task, const Asked&) {
    return task["colour"] == "neon" || task["world"] == 7;
  });
  for (uint64_t seed = 0; seed < 20; ++seed)
    EXPECT_EQ(verdict_of(search(ranks, {.cases = 10, .seed = seed})), Verdict::kFail);
}

TEST(UnpromisedUses, ASizeThatIsTooSlowOrIsRefusedIsAWarning) {
  for (const Ending ending : {Ending::kHung, Ending::kRaised}) {
    for (const bool deliberate : {true, false}) {
      FakeRanks ranks(
          [&](const Asked& asked, harness::Run& run) {
            if (asked.job.tasks[0]["size"] <= 500) return;
            run.ranks[0] = {.ending = ending, .deliberate = deliberate};
            if (ending == Ending::kRaised) run.culprit = 0;
          },
          {{"numbers", {500, 900}}});
      const Report report = search(ranks);
      const bool is_fault = ending == Ending::kRaised && !deliberate;
      EXPECT_EQ(verdict_of(report), is_fault ? Verdict::kFail : Verdict::kPass);
      EXPECT_EQ(report.warnings.size(), is_fault ? 0 : 1);
    }
  }
}

TEST(Shrinking, EndsAtTheLeastThatFails) {
  FakeRanks ranks = wrong_where(
      [](const Json& task, const Asked&) { return task["world"] >= 3 && task["size"] >= 37; });
  const Report report = search(ranks);
  EXPECT_EQ(verdict_of(report), Verdict::kFail);
  EXPECT_THAT(smallest_cases(report), ElementsAre("3 ranks, 37 plain"));
  EXPECT_EQ(report.properties[1].finding->on_gloo, "the same");
}

TEST(Shrinking, DoesNotSlipIntoAnotherFault) {
  FakeRanks ranks([](const Asked& asked, harness::Run& run) {
    const Json& task = asked.job.tasks[0];
    if (task["size"] >= 20) run.ranks[0].result["size"] = -1;
    if (task["size"] != 0) return;
    run.ranks[0] = {.ending = Ending::kRaised, .error = "ValueError"};
    run.culprit = 0;
  });
  EXPECT_THAT(smallest_cases(search(ranks)), ElementsAre("1 ranks, 0 plain", "1 ranks, 20 plain"));
}

TEST(Triage, TellsFaultsApartByWhatTheyNeed) {
  FakeRanks ranks = wrong_where(
      [](const Json& task, const Asked&) { return task["size"] == 0 || task["colour"] == "red"; });
  const Report report = search(ranks);
  EXPECT_THAT(smallest_cases(report), UnorderedElementsAre("1 ranks, 0 plain", "1 ranks, 1 red"));
}

TEST(Triage, AFaultThatNeedsNothingHidesNoOther) {
  FakeRanks ranks([](const Asked& asked, harness::Run& run) {
    run.ranks[0].result["size"] = -1;
    if (asked.job.tasks[0]["colour"] != "red") return;
    run.ranks[0] = {.ending = Ending::kRaised, .error = "ValueError"};
    run.culprit = 0;
  });
  EXPECT_THAT(smallest_cases(search(ranks)), ElementsAre("1 ranks, 1 red", "1 ranks, 1 plain"));
}

TEST(Triage, ReportsOneFaultOnceAndNamesTheContractThatAvoidsIt) {
  FakeRanks ranks =
      wrong_where([](const Json& task, const Asked&) { return task["colour"] == "red"; });
  const Report report = search(ranks);
  ASSERT_THAT(smallest_cases(report), ElementsAre("1 ranks, 1 red"));
  EXPECT_THAT(report.properties[1].finding->hints, Contains(HasSubstr("colours=plain")));
  EXPECT_EQ(verdict_of(search(ranks, {.contract = {{"colours", "plain"}}})), Verdict::kPass);
}

TEST(Triage, AFailureThatNeedsEarlierCasesIsFlaky) {
  FakeRanks ranks =
      wrong_where([](const Json&, const Asked& asked) { return !asked.options.fresh; });
  const Report report = search(ranks);
  EXPECT_TRUE(report.properties[1].finding->flaky);
  EXPECT_NE(verdict_of(report), Verdict::kPass);
}

TEST(Triage, RealRanksHaveTheLastWord) {
  FakeRanks on_sim =
      wrong_where([](const Json&, const Asked& asked) { return asked.mode == Mode::kSim; });
  EXPECT_EQ(verdict_of(search(on_sim)), Verdict::kInconclusive);
  FakeRanks on_real =
      wrong_where([](const Json&, const Asked& asked) { return asked.mode == Mode::kReal; });
  EXPECT_EQ(verdict_of(search(on_real)), Verdict::kFail);
}

TEST(FallBack, ACallThatSimLacksIsJudgedOnRealRanks) {
  for (const bool is_faulty : {false, true}) {
    FakeRanks ranks([&](const Asked& asked, harness::Run& run) {
      if (asked.job.tasks[0]["colour"] != "red") return;
      if (asked.mode == Mode::kSim) run.unmodelled = "a red call";
      if (asked.mode == Mode::kSim || is_faulty) run.ranks[0].result["size"] = -1;
    });
    const Report report = search(ranks, {.modes = Modes::kSim, .cases = 100});
    EXPECT_EQ(verdict_of(report), is_faulty ? Verdict::kFail : Verdict::kPass);
    EXPECT_GT(report.real_cases, 0);
    EXPECT_EQ(report.sim_cases + report.real_cases, 100);
    EXPECT_THAT(report.notes, Contains(HasSubstr("a red call")));
  }
}

TEST(FallBack, ARefusalThatRealRanksDoNotMakeIsDropped) {
  FakeRanks ranks([](const Asked& asked, harness::Run& run) {
    if (asked.mode == Mode::kReal) return;
    run.ranks[0] = {.ending = Ending::kRaised, .error = "RuntimeError"};
    run.culprit = 0;
    run.refusal = "some rule";
  });
  EXPECT_EQ(verdict_of(search(ranks, {.cases = 20})), Verdict::kPass);
}

TEST(Search, ATimeOutCountsOnlyIfTwiceTheTimeIsTooShort) {
  for (const double needed : {15, 100}) {
    FakeRanks ranks([&](const Asked& asked, harness::Run& run) {
      if (asked.options.timeout < needed) run.ranks[0].ending = Ending::kHung;
    });
    const Report report = search(ranks, {.cases = 20});
    EXPECT_EQ(verdict_of(report), needed < 20 ? Verdict::kPass : Verdict::kFail);
    EXPECT_EQ(report.stopped, needed < 20 ? "" : "after 2 time-outs");
  }
}

TEST(Verdict, NothingShortOfAWholeSearchPasses) {
  int runs = 0;
  FakeRanks lost([&](const Asked&, harness::Run&) {
    if (++runs > 10) throw HarnessError("the ranks are gone");
  });
  EXPECT_EQ(verdict_of(search(lost)), Verdict::kInconclusive);
  EXPECT_EQ(verdict_of(Report{}), Verdict::kInconclusive);
  EXPECT_EQ(verdict_of(Report{.properties = {{kCompletes, Status::kHeld, 9}}}),
            Verdict::kInconclusive);
  EXPECT_EQ(verdict_of(std::vector<Report>()), Verdict::kInconclusive);
}

}  // namespace
}  // namespace rankcheck::harness
