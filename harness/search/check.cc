#include <fmt/format.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/harness/process/peer.h>
#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/cases.h>
#include <rankcheck/harness/search/cautions.h>
#include <rankcheck/harness/search/check.h>
#include <rankcheck/harness/search/counts.h>
#include <rankcheck/harness/search/coverage.h>
#include <rankcheck/harness/search/demands.h>
#include <rankcheck/harness/search/launched.h>
#include <rankcheck/harness/search/pipeline.h>
#include <rankcheck/harness/search/second_runs.h>
#include <rankcheck/harness/search/unpromised.h>
#include <rankcheck/harness/search/verdict.h>

namespace rankcheck::harness {
namespace {

constexpr int kMaxTimeouts = 2;
constexpr int kMaxCrashes = 5;

// The subject has asked for a GPU or for NCCL, or has started ranks of its own. All that was found
// until then is void.
struct Outdated {};

class Search {
 public:
  Search(CaseRunner& runner, const CheckOptions& options, bool replaying, Report& report)
      : runner_(runner),
        options_(options),
        replaying_(replaying),
        report_(report),
        counts_(runner.kind()),
        coverage_(runner),
        unpromised_(runner, options),
        nccl_(runner),
        triage_(runner, options, replaying),
        mode_(options.modes == Modes::kReal || runner.kind().brings_backend ? Mode::kReal
                                                                            : Mode::kSim) {
    runner.scope().learnt.reset();
    runner.on_reload = [] { throw Outdated(); };
    triage_.on_shrinking = [this] { tell("shrinking a failure"); };
    runner.on_step = [this](const Job& job, int64_t step) {
      if (!options_.progress) return;
      options_.progress(fmt::format("{}, {}, step {}{}{}", doing_,
                                    counted(std::ssize(job.tasks), "rank"), step,
                                    job.question.empty() ? "" : ", probing ", job.question));
    };
  }

  void run(int64_t at_once) {
    const Scope& scope = runner_.scope();
    if (mode_ == Mode::kReal &&
        scope.pinned("world", scope.max_world) > runner_.ranks().world_limit(Mode::kReal)) {
      throw UsageError(fmt::format("real processes are limited to {} ranks", kMaxRealWorld));
    }
    infer_contract(runner_, mode_);
    const int64_t total = replaying_ ? 0 : options_.cases.value_or(runner_.space().default_cases);
    SecondRuns again(runner_, options_, total);
    for (const Json& saved : options_.first) {
      std::string reason;
      if (const auto c = runner_.admit(saved, &reason)) {
        if (!must_stop()) take(run_case(*c, mode_, false), true, again);
      } else if (replaying_) {
        throw UsageError("the saved case cannot run on this subject: " + reason);
      }
    }
    if (const AllRanks all(runner_); total > 0) cases_.emplace(runner_, options_.seed);
    Pipeline pipeline(runner_, mode_, [&] { return next(); }, total, at_once);
    for (int64_t done = 0; done < total && !must_stop(); ++done) {
      tell(done, total, mode_);
      const bool was_run = in_time(counted(total - done, "more case"), [&] {
        CaseResult result = timed([&] { return pipeline.next(); });
        // Later cases run meanwhile, unless this one has failed.
        const bool is_timed = !result.failure();
        const auto before = Clock::now();
        take(settle(std::move(result), mode_, false), again.is_turn_of(done), again);
        if (is_timed) report_.search_seconds += seconds_since(before);
      });
      if (!was_run) break;
    }
    const std::vector<Case> for_real = again.chosen();
    for (int64_t done = 0; done < std::ssize(for_real) && !must_stop(); ++done) {
      tell(done, std::ssize(for_real), Mode::kReal);
      if (!in_time("a run on Gloo", [&] { run_case(for_real[done], Mode::kReal, true); })) break;
    }
    if (cases_ && !options_.cases) run_aimed_cases(*cases_, total);
  }

  void conclude() {
    std::ranges::copy(unpromised_.warnings(), std::back_inserter(report_.warnings));
    std::ranges::copy(nccl_.warnings(), std::back_inserter(report_.warnings));
    counts_.write_totals(report_);
    {
      const AllRanks all(runner_);
      coverage_.write(cases_ ? cases_->untried_numbers() : Ints(), report_);
    }
    coverage_.write_pretence(options_.modes, report_);
    write_properties(counts_, triage_.faults(), runner_, options_.fixtures, report_);
  }

 private:
  Case next() {
    const AllRanks all(runner_);
    return cases_->next();
  }

  // A larger budget than the usual one buys a longer search.
  void run_aimed_cases(Cases& cases, int64_t done) {
    for (; !must_stop(); ++done) {
      std::optional<Case> c = cases.next_aimed(false);
      if (!c && options_.budget > kUsualBudgetSeconds) c = cases.next_aimed(true);
      if (!c) return;
      tell(done, done + cases.aimed_left(), mode_);
      if (!in_time(counted(cases.aimed_left(), "case") + " with an event or more ranks",
                   [&] { run_case(*c, mode_, false); }))
        return;
    }
  }

  void tell(std::string doing) {
    doing_ = std::move(doing);
    if (options_.progress) options_.progress(doing_);
  }

  void tell(int64_t done, int64_t total, Mode mode) {
    if (!options_.progress) return;
    tell(fmt::format("case {} of {} on {}", done + 1, total, mode == Mode::kSim ? "sim" : "Gloo"));
  }

  // Once a case has been judged, one that the budget has no room for is left out. False if so.
  bool in_time(std::string what, const std::function<void()>& run_it) {
    Budget* budget = number_ > 0 ? runner_.budget : nullptr;
    try {
      if (budget == nullptr || budget->has_room()) {
        run_it();
        return true;
      }
    } catch (const Interrupted& interrupted) {
      if (budget == nullptr || !budget->excuses(interrupted)) throw;
    }
    budget->leave_out(std::move(what));
    return false;
  }

  bool must_stop() {
    if (timeouts_ >= (runner_.kind().has_slow_runs ? 1 : kMaxTimeouts))
      report_.stopped = "after " + counted(timeouts_, "time-out");
    if (crashes_ >= kMaxCrashes) report_.stopped = fmt::format("after {} crashes", crashes_);
    const auto is_solid = [](const Fault& fault) { return fault.certain && !fault.flaky; };
    if (options_.fail_fast && std::ranges::any_of(triage_.faults(), is_solid)) {
      report_.stopped = "with its first fault";
    }
    return !report_.stopped.empty();
  }

  bool is_explained_on_sim(const CaseResult& failing) {
    return is_launched(runner_.ranks()) && explain_on_sim(runner_, triage_, failing, number_);
  }

  // Adds the time that `step` takes, less that of starting ranks, to the report.
  CaseResult timed(const std::function<CaseResult()>& step) {
    const auto start = Clock::now();
    const double starting_before = runner_.ranks().starting_seconds();
    CaseResult result = step();
    report_.search_seconds +=
        seconds_since(start) - (runner_.ranks().starting_seconds() - starting_before);
    return result;
  }

  CaseResult run_case(const Case& c, Mode mode, bool again) {
    return settle(timed([&] { return runner_.run(c, mode); }), mode, again);
  }

  // A run that broke down after we had denied it something says nothing of the subject.
  void require_unhindered(const CaseResult& result) const {
    // A case that the kind has set aside, with a reason, says nothing either.
    if (result.outcomes[0].state == Outcome::kHolds || !result.outcomes[0].reason.empty()) return;
    if (const auto failure = result.failure(); failure && result.outcomes[failure->property].run)
      return;
    for (size_t index = 0; index < result.observation.size(); ++index) {
      const Run& run = result.observation[index];
      if (run.obstacles.empty() || result.jobs[index].role == Role::kProbe) continue;
      const std::string why =
          runner_.ranks().subject_name() + " " + describe_obstacles(result.jobs[index], run);
      if (!triage_.faults().empty()) throw HarnessError(why);
      throw UsageError(why);
    }
  }

  void learn(const CaseResult& result) const {
    runner_.kind().learn(result.trial(runner_.scope()), result.outcomes, runner_.scope());
  }

  // Looks into a case that failed, and counts any.
  CaseResult settle(CaseResult result, Mode mode, bool again) {
    ++number_;
    const auto misuse = std::ranges::find_if(result.outcomes, &Outcome::is_misuse);
    if (misuse != result.outcomes.end() && triage_.faults().empty())
      throw UsageError(misuse->message);
    if (cases_ && unpromised_.excuses_size(result, *cases_)) {
      std::ranges::fill(result.outcomes, Outcome::skipped());
      return result;
    }
    require_unhindered(result);
    learn(result);
    // A slow machine is no fault: the first time-out counts only if twice the time is too short
    // too.
    if (result.timed_out() && timeouts_ == 0 && !is_explained_on_sim(result)) {
      const RunOptions patient{.timeout = 2 * options_.timeout, .fresh = true, .trace = true};
      result = timed([&] { return runner_.run(result.c, mode, patient); });
      learn(result);
    }
    coverage_.add(result);
    result = unpromised_.weigh(std::move(result), cases_ ? &*cases_ : nullptr,
                               !triage_.faults().empty());
    timeouts_ += result.timed_out() ? 1 : 0;
    crashes_ += result.crashed() ? 1 : 0;
    try {
      if (result.failure() && !is_explained_on_sim(result))
        result = triage_.consider(result, number_);
    } catch (...) {
      counts_.count(result, again);
      throw;
    }
    counts_.count(result, again);
    nccl_.add(result);
    return result;
  }

  void take(const CaseResult& result, bool has_turn, SecondRuns& again) {
    const bool is_users_own = replaying_ || !options_.fixed.empty();
    if (is_users_own && !remarked_ && result.outcomes[0].state == Outcome::kHolds) {
      report_.notes = runner_.kind().remarks(result.trial(runner_.scope()));
      remarked_ = true;
    }
    again.consider(result, has_turn, is_users_own);
  }

  CaseRunner& runner_;
  const CheckOptions& options_;
  bool replaying_;
  Report& report_;
  Counts counts_;
  Coverage coverage_;
  UnpromisedUses unpromised_;
  NcclWarnings nccl_;
  Triage triage_;
  std::string doing_ = "a saved case";
  std::optional<Cases> cases_;
  Mode mode_;
  int64_t number_ = 0;
  int timeouts_ = 0;
  int crashes_ = 0;
  bool remarked_ = false;
};

// `runner` is made here unless an earlier search left one.
Report conduct(const Kind& kind, Ranks& ranks, const CheckOptions& options, bool replaying,
               std::optional<CaseRunner>& runner, Budget& budget,
               int64_t at_once = cases_at_once()) {
  Report report{.kind = kind.name,
                .subject = ranks.subject_name(),
                .seed = options.seed,
                .contract = Contract(kind.contract_keys, options.contract, options.dialect),
                .replayed = replaying,
                .completing_suffices = kind.completing_suffices,
                .is_of_program = kind.is_program};
  std::optional<Search> search;
  try {
    if (options.progress) options.progress("loading " + ranks.subject_name());
    const int64_t max_world =
        is_launched(ranks) ? launched_world(ranks, options, replaying) : options.max_world;
    if (!runner)
      runner.emplace(kind, ranks,
                     Scope{.contract = report.contract,
                           .fixed = options.fixed,
                           .max_world = max_world,
                           .argv = options.argv,
                           .max_steps = options.steps,
                           .one_process_with = options.one_process_with,
                           .resume_with = options.resume_with},
                     options.timeout);
    runner->budget = kind.is_program ? &budget : nullptr;
    report.launched = ranks.launched();
    search.emplace(*runner, options, replaying, report);
    search->run(at_once);
  } catch (const Outdated&) {
    search.reset();
    runner.reset();
    return conduct(kind, ranks, options, replaying, runner, budget, at_once);
  } catch (const Disturbed& once) {
    search.reset();
    runner.reset();
    ranks.renew();
    report = conduct(kind, ranks, options, replaying, runner, budget, 1);
    if (verdict_of(report) == Verdict::kPass) {
      report.warnings.push_back(fmt::format(
          "Once, while other cases ran beside it, it broke {}\nA new search of one case at a time "
          "did not repeat that. If two runs of it share a file or a port, set "
          "RANKCHECK_CASES_AT_ONCE=1.",
          once.what()));
    }
    return report;
  } catch (const Interrupted& interrupted) {
    report.stopped = interrupted.is_out_of_time ? budget.why_stopped() : "by an interrupt";
    std::ranges::copy(interrupted.whereabouts, std::back_inserter(report.notes));
  } catch (const HarnessError& error) {
    report.stopped = fmt::format("because {}", error.what());
  } catch (const ProtocolError& error) {
    throw UsageError(
        fmt::format("{} broke the worker protocol: {}", ranks.subject_name(), error.what()));
  }
  if (!search) return report;
  const Scope& scope = runner->scope();
  report.contract = scope.contract;
  report.versions = scope.subject.value("versions", Json::object());
  Conclusion own = kind.conclude(scope);
  std::ranges::move(own.notes, std::back_inserter(report.notes));
  report.warnings = std::move(own.warnings);
  report.untried = std::move(own.untried);
  report.saw = std::move(own.saw);
  report.saw_in_words = std::move(own.saw_in_words);
  if (scope.pinned("world", scope.max_world) == 1 && runner->space().fields[0].bounds.high > 1) {
    report.warnings.emplace_back("Only one rank was tried, and most faults need two.");
  }
  search->conclude();
  std::ranges::move(own.needless, std::back_inserter(report.untried));
  budget.write(report);
  return report;
}

// However a check ends, the user is told what it has really changed.
Report conduct_and_account(const Kind& kind, Ranks& ranks, const CheckOptions& options,
                           bool replaying, std::optional<CaseRunner>& runner) {
  note_secrets_in_environment();
  try {
    require_valid(options);
    require_known_demands(kind, options);
    Budget budget(options.budget.value_or(kUsualBudgetSeconds));
    ranks.end_at(budget.deadline());
    Report report = conduct(kind, ranks, options, replaying, runner, budget);
    const Names effects = ranks.side_effects();
    report.notes.insert(report.notes.begin(), effects.begin(), effects.end());
    apply_demands(options, report);
    return report;
  } catch (const UsageError& error) {
    throw UsageError(with_side_effects(error.what(), ranks));
  } catch (const std::exception& error) {
    throw std::runtime_error(with_side_effects(error.what(), ranks));
  }
}

}  // namespace

std::string with_side_effects(std::string message, Ranks& ranks) {
  const std::string said = message;
  for (const std::string& line : ranks.side_effects()) {
    if (said.find(line + '\n') == std::string::npos) message += '\n' + line;
  }
  return message;
}

Report check(const Kind& kind, Ranks& ranks, const CheckOptions& options) {
  return check_seeds(kind, ranks, options, 1).at(0);
}

std::vector<Report> check_seeds(const Kind& kind, Ranks& ranks, const CheckOptions& options,
                                int64_t count) {
  std::optional<CaseRunner> runner;
  std::vector<Report> reports;
  CheckOptions each = options;
  do {
    reports.push_back(conduct_and_account(kind, ranks, each, false, runner));
    ++each.seed;
  } while (std::ssize(reports) < count && !is_interrupted());
  return reports;
}

Report replay(const Kind& kind, Ranks& ranks, const CheckOptions& options) {
  std::optional<CaseRunner> runner;
  return conduct_and_account(kind, ranks, options, true, runner);
}

}  // namespace rankcheck::harness
