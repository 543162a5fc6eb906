#include <fmt/format.h>
#include <rankcheck/harness/check.h>
#include <rankcheck/harness/launched/leader.h>
#include <rankcheck/harness/launched/search.h>
#include <rankcheck/harness/search/cases.h>
#include <rankcheck/harness/search/infer.h>
#include <rankcheck/harness/search/pipeline.h>
#include <rankcheck/harness/search/tally.h>

namespace rankcheck::harness {
namespace {

// How many passing cases real processes run again: spread over the search, and for each sort of
// call whose result the backend decides.
constexpr int64_t kSpread = 32;
constexpr int kPerSort = 4;
constexpr int64_t kMaxWorldToRunAgain = 16;
constexpr int kMaxTimeouts = 2;
constexpr int kMaxCrashes = 5;

class Search {
 public:
  Search(Examiner& examiner, const CheckOptions& options, bool replaying, Report& report)
      : examiner_(examiner),
        options_(options),
        replaying_(replaying),
        report_(report),
        tally_(examiner.kind()),
        triage_(examiner, options, replaying),
        group_(options.groups == Groups::kGloo || examiner.kind().is_backend() ? Group::kGloo
                                                                               : Group::kSim) {}

  void run() {
    const Scope& scope = examiner_.scope();
    if (group_ == Group::kGloo &&
        scope.pinned("world", scope.max_world) > examiner_.runner().real_limit()) {
      throw UsageError(fmt::format("real processes are limited to {} ranks", kMaxRealWorld));
    }
    infer_contract(examiner_, group_);
    for (const Json& saved : options_.first) {
      std::string reason;
      if (const auto data = examiner_.admit(saved, &reason)) {
        if (!must_stop()) take(examine(*data, group_, false), true);
      } else if (replaying_) {
        throw UsageError("the saved case cannot run on this subject: " + reason);
      }
    }
    const int64_t total =
        replaying_ ? 0 : options_.cases.value_or(examiner_.kind().default_cases(scope));
    std::optional<Cases> cases;
    if (const AllRanks all(examiner_, options_); total > 0) cases.emplace(examiner_, options_.seed);
    // Where there are few cases, each is a large one, and few are run again.
    const int64_t spread = std::clamp<int64_t>(total / 4, 1, kSpread);
    Pipeline pipeline(examiner_, group_, [&] { return next(*cases); }, total);
    for (int64_t done = 0; done < total && !must_stop(); ++done) {
      tell(done, total, group_);
      take(settle(timed([&] { return pipeline.next(); }), group_, false),
           (done + 1) * spread / total > done * spread / total);
    }
    std::ranges::stable_sort(for_gloo_, {},
                             [](const Json& data) { return data["world"].get<int>(); });
    for (int64_t done = 0; done < std::ssize(for_gloo_) && !must_stop(); ++done) {
      tell(done, std::ssize(for_gloo_), Group::kGloo);
      examine(for_gloo_[done], Group::kGloo, true);
    }
  }

  void conclude() { tally_.conclude(triage_.faults(), examiner_.scope(), options_, report_); }

 private:
  Json next(Cases& cases) {
    const AllRanks all(examiner_, options_);
    return cases.next();
  }

  void tell(int64_t done, int64_t total, Group group) const {
    if (!options_.progress) return;
    options_.progress(
        fmt::format("case {} of {} on {}", done + 1, total, group == Group::kSim ? "sim" : "Gloo"));
  }

  bool must_stop() {
    if (timeouts_ >= kMaxTimeouts) report_.stopped = "after " + counted(timeouts_, "time-out");
    if (crashes_ >= kMaxCrashes) report_.stopped = fmt::format("after {} crashes", crashes_);
    const auto is_solid = [](const Fault& fault) { return fault.certain && !fault.flaky; };
    if (options_.fail_fast && std::ranges::any_of(triage_.faults(), is_solid)) {
      report_.stopped = "with its first fault";
    }
    return !report_.stopped.empty();
  }

  bool is_explained_on_sim(const Examined& failing) {
    return options_.cluster != nullptr && explain_on_sim(examiner_, triage_, failing, number_);
  }

  // Adds the time that `step` takes, less that of starting ranks, to the report.
  Examined timed(const std::function<Examined()>& step) {
    const auto start = Clock::now();
    const double starting_before = examiner_.starting_seconds();
    Examined examined = step();
    report_.search_seconds +=
        seconds_since(start) - (examiner_.starting_seconds() - starting_before);
    return examined;
  }

  Examined examine(const Json& data, Group group, bool again) {
    return settle(timed([&] { return examiner_.examine(data, group); }), group, again);
  }

  // Looks into a case that failed, and counts any.
  Examined settle(Examined examined, Group group, bool again) {
    ++number_;
    // A slow machine is no fault: the first time-out counts only if twice the time is too short
    // too.
    if (examined.timed_out() && timeouts_ == 0 && !is_explained_on_sim(examined)) {
      const RunOptions patient{.timeout = 2 * options_.timeout, .fresh = true, .trace = true};
      examined = timed([&] { return examiner_.examine(examined.data, group, patient); });
    }
    timeouts_ += examined.timed_out() ? 1 : 0;
    crashes_ += examined.crashed() ? 1 : 0;
    try {
      if (examined.failure() && !is_explained_on_sim(examined))
        examined = triage_.consider(examined, number_);
    } catch (...) {
      tally_.count(examined, again);
      throw;
    }
    tally_.count(examined, again);
    return examined;
  }

  void take(const Examined& examined, bool in_spread) {
    const Json& data = examined.data;
    const bool is_users_own = replaying_ || !options_.fixed.empty();
    if (is_users_own && !remarked_ && examined.outcomes[0].state == Outcome::kHolds) {
      report_.notes =
          examiner_.kind().remarks({examiner_.scope(), data, examined.jobs, examined.observation});
      remarked_ = true;
    }
    // A failing case hands its turn on real processes to the next that passes.
    spread_due_ = spread_due_ || in_spread;
    if (options_.groups != Groups::kBoth || examined.group != Group::kSim || examined.failure() ||
        data["world"] > kMaxRealWorld) {
      return;
    }
    // Connecting dozens of real ranks would take longer than the whole search of a large set-up.
    const bool is_huge = data["world"] > kMaxWorldToRunAgain && examined.jobs[0].patience > 1;
    // Each world size needs real processes of its own, so the spread keeps to a few.
    const int64_t world = data["world"];
    const bool is_usual =
        is_users_own || world <= 4 || world == std::min<int64_t>(options_.max_world, 8);
    bool wanted = is_usual && std::exchange(spread_due_, false) && !is_huge;
    for (const Run& run : examined.observation) {
      for (const std::string& sort : run.backend_decides)
        wanted = ++sorts_[sort] <= kPerSort || wanted;
    }
    if (wanted) for_gloo_.push_back(data);
  }

  Examiner& examiner_;
  const CheckOptions& options_;
  bool replaying_;
  Report& report_;
  Tally tally_;
  Triage triage_;
  Group group_;
  int64_t number_ = 0;
  int timeouts_ = 0;
  int crashes_ = 0;
  bool remarked_ = false;
  bool spread_due_ = false;
  std::map<std::string, int64_t> sorts_;
  std::vector<Json> for_gloo_;
};

// `examiner` is made here unless an earlier search left one.
Report conduct(const Kind& kind, const Subject& subject, const CheckOptions& options,
               bool replaying, std::optional<Examiner>& examiner) {
  if (options.cases && *options.cases < 1) throw UsageError("a check needs at least one case");
  if (!(options.timeout > 0 && options.timeout <= 1e6)) {
    throw UsageError("the time-out must be more than 0 and at most a million seconds");
  }
  Report report{.kind = kind.name(),
                .subject = subject.name,
                .seed = options.seed,
                .contract = Contract(kind.contract_keys(), options.contract),
                .replayed = replaying};
  std::optional<Search> search;
  std::optional<Leader> leader;
  if (options.cluster != nullptr) leader.emplace(*options.cluster);
  try {
    if (options.progress) options.progress("loading " + subject.name);
    const int64_t max_world = leader ? launched_world(options, replaying) : options.max_world;
    if (!examiner || leader) {
      examiner.emplace(kind, subject, Scope{report.contract, {}, options.fixed, max_world},
                       options.timeout);
    }
    if (leader) {
      report.launched = leader->begin(kind, subject, examiner->runner());
      examiner->runner().use(&*leader);
    }
    search.emplace(*examiner, options, replaying, report);
    search->run();
  } catch (const Interrupted&) {
    report.stopped = "by an interrupt";
  } catch (const HarnessError& error) {
    report.stopped = fmt::format("because {}", error.what());
  } catch (const ProtocolError& error) {
    throw UsageError(fmt::format("{} broke the worker protocol: {}", subject.name, error.what()));
  }
  if (!search) return report;
  const Scope& scope = examiner->scope();
  report.contract = scope.contract;
  report.versions = scope.subject.value("versions", Json::object());
  for (std::string& note : kind.notes(scope)) report.notes.push_back(std::move(note));
  if (scope.pinned("world", scope.max_world) == 1) {
    report.warnings.emplace_back("Only one rank was tried, and most faults need two.");
  }
  search->conclude();
  return report;
}

}  // namespace

Report check(const Kind& kind, const Subject& subject, const CheckOptions& options) {
  return check_seeds(kind, subject, options, 1).at(0);
}

std::vector<Report> check_seeds(const Kind& kind, const Subject& subject,
                                const CheckOptions& options, int64_t count) {
  std::optional<Examiner> examiner;
  std::vector<Report> reports;
  CheckOptions each = options;
  do {
    reports.push_back(conduct(kind, subject, each, false, examiner));
    ++each.seed;
  } while (std::ssize(reports) < count && !is_interrupted());
  return reports;
}

Report replay(const Kind& kind, const Subject& subject, const CheckOptions& options) {
  std::optional<Examiner> examiner;
  return conduct(kind, subject, options, true, examiner);
}

std::vector<PropertyInfo> all_properties(const Kind& kind) {
  std::vector<PropertyInfo> properties = kind.properties();
  properties.insert(
      properties.begin(),
      {"completes", "No rank raises, crashes or hangs, and the ranks' collectives match."});
  return properties;
}

}  // namespace rankcheck::harness
