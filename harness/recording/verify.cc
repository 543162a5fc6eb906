#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/model/recorder.h>
#include <rankcheck/harness/process/peer.h>
#include <rankcheck/harness/recording/recording.h>
#include <rankcheck/harness/recording/results.h>
#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/completes.h>

namespace rankcheck::harness {
namespace {

// Once this many failures are certain, real processes are not asked about further ones.
constexpr int kMaxConfirmed = 5;
constexpr int kMaxVerifyTimeouts = 2;
constexpr int kMaxVerifyCrashes = 5;

struct Entry {
  const Fixture& fixture;
  const SavedCase& saved;
  PropertyReport& report;

  bool is_recording() const { return fixture.origin == "recording"; }
};

struct Progress {
  int64_t compared = 0;
  int64_t judged = 0;  // by the properties alone
  int failures = 0;
  int timeouts = 0;
  int crashes = 0;
};

// Runs the cases that share one declared contract, on one load of the subject.
class Verifier {
 public:
  Verifier(const Kind& kind, Ranks& ranks, const CheckOptions& options, Report& report,
           Progress& progress)
      : options_(options),
        report_(report),
        progress_(progress),
        first_(options.modes == Modes::kReal ? Mode::kReal : Mode::kSim),
        runner_(kind, ranks, {Contract(kind.contract_keys, options.contract)}, options.timeout) {
    infer_contract(runner_, first_);
  }

  const Scope& scope() const { return runner_.scope(); }

  void take(const Entry& entry, bool is_ours) {
    const SavedCase& saved = entry.saved;
    std::string& message = entry.report.message;
    const bool is_golden = entry.fixture.origin == "golden";
    const bool is_refusal = is_golden && !saved.refused.empty();
    bool compare = entry.fixture.origin != "counterexample";
    message = is_refusal && !is_ours ? "a golden refusal binds only impl and reference"
              : is_golden            ? conflict(saved, compare)
                                     : "";
    if (!message.empty()) return;
    if (is_refusal) {
      message = accepts(saved);
      entry.report.status = message.empty() ? Status::kHeld : Status::kFailed;
    } else {
      const auto c =
          runner_.admit(recorder_of(runner_.kind()).fitted(saved.data, scope(), compare), &message);
      if (!c) return;
      entry.report.status = decide(entry, *c, compare);
      if (!message.empty()) message += "\ncase: " + runner_.kind().describe(*c);
    }
    if (!message.empty() && !entry.is_recording() && !saved.catches.empty()) {
      message += "\nIt is there to catch: " + excerpt(saved.catches, 300);
    }
    entry.report.cases = 1;
    ++report_.cases;
    ++(compare ? progress_.compared : progress_.judged);
    progress_.failures += entry.report.status == Status::kFailed ? 1 : 0;
  }

 private:
  // Why the golden answer is for another contract. A subject that says "any" promises less than
  // the case assumes, and is held to the properties alone.
  std::string conflict(const SavedCase& saved, bool& compare) const {
    std::string why;
    for (const auto& [key, value] : saved.contract) {
      const std::string& own = scope().contract[key];
      if (own == value) continue;
      if (own == "any" && saved.refused.empty()) {
        compare = false;
        return "";
      }
      if (why.empty()) why = fmt::format("it is for {}={}", key, value);
    }
    return why;
  }

  std::string accepts(const SavedCase& saved) {
    ++report_.sim_cases;
    const Run run = runner_.ranks().run(recorder_of(runner_.kind()).refusal_job(saved.data),
                                        Mode::kSim, {.timeout = 2 * options_.timeout});
    for (size_t rank = 0; rank < run.ranks.size(); ++rank) {
      if (run.ranks[rank].ending == Ending::kRaised) continue;
      return fmt::format("rank {} {}, where every rank must refuse: {}", rank,
                         describe_ending(run.ranks[rank]), excerpt(saved.refused));
    }
    return "";
  }

  struct Attempt {
    CaseResult result;
    std::string fault;  // empty if there is none
  };

  Attempt attempt(const Entry& entry, const Case& c, bool compare, Mode mode, bool poison = true) {
    RunOptions run = {.timeout = options_.timeout, .poison = poison};
    CaseResult result = runner_.run(c, mode, run);
    // A slow machine is no fault.
    if (result.timed_out() && progress_.timeouts == 0) {
      run.timeout *= 2;
      result = runner_.run(c, mode, run);
    }
    progress_.timeouts += result.timed_out() ? 1 : 0;
    progress_.crashes += result.crashed() ? 1 : 0;
    if (poison) ++(result.mode == Mode::kSim ? report_.sim_cases : report_.real_cases);

    std::string fault;
    if (compare) {
      fault = departure(entry.saved, behaviour_of(result, runner_), entry.is_recording());
    }
    // A recording asks only whether the subject has changed, not whether it is right.
    if (const auto failure = result.failure();
        failure && (fault.empty() ? !entry.is_recording() : failure->property == 0)) {
      fault = fmt::format("breaks {}: {}", runner_.kind().properties[failure->property].name,
                          result.outcomes[failure->property].message);
    }
    return {std::move(result), std::move(fault)};
  }

  // As in a search, real processes have the last word, except on what only sim can see.
  Status decide(const Entry& entry, const Case& c, bool compare) {
    std::string& message = entry.report.message;
    const Attempt first = attempt(entry, c, compare, first_);
    const Outcome& completed = first.result.outcomes[0];
    message = first.fault;
    if (completed.state == Outcome::kUnknown) return Status::kInDoubt;
    const bool is_settled =
        options_.modes != Modes::kBoth || first.result.mode != Mode::kSim ||
        c.world > kMaxRealWorld ||
        (message.empty() ? !entry.saved.refused.empty()
                         : progress_.failures >= kMaxConfirmed || first.result.timed_out() ||
                               first.result.breakdown == Breakdown::kMismatch);
    if (is_settled) return message.empty() ? Status::kHeld : Status::kFailed;

    const Attempt real = attempt(entry, c, compare, Mode::kReal);
    if (!real.fault.empty()) {
      if (message.empty()) message = real.fault + "\nseen only on Gloo";
      return Status::kFailed;
    }
    if (message.empty() || entry.is_recording() ||
        !first.result.observation.back().refusal.empty()) {
      message.clear();
      return Status::kHeld;
    }
    if (attempt(entry, c, compare, Mode::kSim, false).fault.empty()) {
      message += "\nA result seems to be read before its wait; on Gloo it passes by luck.";
      return Status::kFailed;
    }
    message += "\nseen only on sim";
    return Status::kInDoubt;
  }

  const CheckOptions& options_;
  Report& report_;
  Progress& progress_;
  Mode first_;
  CaseRunner runner_;
};

void conclude(const std::vector<Fixture>& fixtures, const Progress& progress, Report& report) {
  report.notes.push_back(fmt::format(
      "{}: {} passed, {} failed, {}{} skipped", counted(std::ssize(report.properties), "case"),
      report.count(Status::kHeld), report.count(Status::kFailed),
      report.count(Status::kInDoubt) > 0
          ? fmt::format("{} inconclusive, ", report.count(Status::kInDoubt))
          : "",
      report.count(Status::kSkipped)));
  std::map<std::string, int64_t> reasons;
  for (const PropertyReport& each : report.properties) {
    if (each.status == Status::kSkipped) ++reasons[each.message];
  }
  for (const auto& [reason, times] : reasons) {
    report.notes.push_back(fmt::format("{} skipped: {}", times, reason));
  }
  if (progress.judged > 0) {
    report.notes.push_back(fmt::format(
        "{} held to the properties alone, and {} to saved results. An order binds only a subject "
        "that declares it, as with --contract order=...",
        counted(progress.judged, "case"), progress.compared));
  }
  if (report.cases == 0) report.warnings.emplace_back("Nothing was verified, and that is no pass.");
  for (const Fixture& fixture : fixtures) {
    if (fixture.origin != "recording" || fixture.versions == report.versions) continue;
    report.notes.push_back("Recorded with " + excerpt(to_text(fixture.versions)));
  }
}

}  // namespace

Report verify(const Kind& kind, const Candidate& candidate, const std::vector<Fixture>& fixtures,
              const CheckOptions& options) {
  Report report{.kind = kind.name,
                .subject = candidate.name,
                .contract = Contract(kind.contract_keys, options.contract),
                .replayed = true};
  for (const Fixture& fixture : fixtures) {
    for (const SavedCase& saved : fixture.cases) {
      report.properties.push_back({.name = saved.id, .message = "it was not reached"});
    }
  }
  std::map<Declarations, std::vector<Entry>> by_contract;
  auto slot = report.properties.begin();
  for (const Fixture& fixture : fixtures) {
    for (const SavedCase& saved : fixture.cases) {
      Declarations declared = options.contract;
      if (fixture.origin != "golden" || candidate.follows_contract) {
        declared.insert(saved.contract.begin(), saved.contract.end());
      }
      by_contract[declared].push_back({fixture, saved, *slot++});
    }
  }
  Progress progress;
  try {
    for (const auto& [declared, entries] : by_contract) {
      if (!report.stopped.empty()) break;
      CheckOptions own = options;
      own.contract = declared;
      const std::unique_ptr<Ranks> ranks = candidate.make(declared);
      Verifier verifier(kind, *ranks, own, report, progress);
      if (by_contract.size() == 1) report.contract = verifier.scope().contract;
      report.versions = verifier.scope().subject.value("versions", Json::object());
      for (auto entry = entries.begin(); entry != entries.end() && report.stopped.empty();
           ++entry) {
        verifier.take(*entry, candidate.is_ours);
        if (progress.timeouts >= kMaxVerifyTimeouts) report.stopped = "after repeated time-outs";
        if (progress.crashes >= kMaxVerifyCrashes) report.stopped = "after repeated crashes";
      }
    }
  } catch (const Interrupted&) {
    report.stopped = "by an interrupt";
  } catch (const HarnessError& error) {
    report.stopped = fmt::format("because {}", error.what());
  } catch (const ProtocolError& error) {
    throw UsageError(fmt::format("{} broke the worker protocol: {}", candidate.name, error.what()));
  }
  for (PropertyReport& each : report.properties) {
    if (each.status == Status::kSkipped && each.message.empty()) each.message = "it was cut short";
  }
  conclude(fixtures, progress, report);
  if (by_contract.size() > 1) report.notes.emplace_back("Each case ran under its own contract.");
  return report;
}

}  // namespace rankcheck::harness
