#include <fmt/format.h>
#include <rankcheck/harness/search/case_runner.h>
#include <rankcheck/harness/search/completes.h>
#include <rankcheck/harness/search/launched.h>
#include <rankcheck/harness/search/triage.h>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxFaults = 8;
constexpr int kMaxFruitless = 4;
// A subject with stale state fails many cases only because of those before. The search looks
// through this many for one that shows the fault by itself.
constexpr int kMaxUnrepeated = 120;
constexpr int kMaxUnrepeatedBesideAFault = 8;
constexpr double kProvenDeadlockSeconds = 1;

// Ends CaseRunner::focus, however the looking into a fault ends.
class Focus {
 public:
  explicit Focus(Scope& scope) : scope_(scope), unchecked_(scope.unchecked) {}
  Focus(const Focus&) = delete;
  Focus& operator=(const Focus&) = delete;
  ~Focus() { scope_.unchecked = std::move(unchecked_); }

 private:
  Scope& scope_;
  Names unchecked_;
};

bool includes_traits(const std::vector<Trait>& all, const std::vector<Trait>& some) {
  return std::ranges::all_of(some, [&](const Trait& trait) {
    return std::ranges::find(all, trait.name, &Trait::name) != all.end();
  });
}

std::string headline(const std::string& message) { return message.substr(0, message.find('\n')); }

bool shows_as(const Fault& fault, const Signature& signature) {
  return fault.signature == signature || fault.also.contains(signature);
}

// A skipped call is an absence if it is the last, and otherwise meets whichever comes next.
bool both_mismatch(const Fault& a, const Fault& b) {
  return a.smallest.breakdown == Breakdown::kMismatch &&
         b.smallest.breakdown == Breakdown::kMismatch;
}

// A watcher of real ranks lacks what some properties rest on, such as the order of their calls.
bool is_unjudged(const CaseResult& real, const Signature& expected) {
  return real.shown().watcher && real.outcomes[expected.property].state == Outcome::kSkipped;
}

// In words that do not depend on which real process was quickest.
std::string real_outcome(const CaseResult& real, const Signature& expected,
                         const std::vector<PropertyInfo>& properties) {
  const auto failure = real.failure();
  if (!failure) return is_unjudged(real, expected) ? "runs, but cannot show this" : "passes";
  if (failure->property == expected.property && (expected.property > 0 || failure == expected)) {
    return "the same";
  }
  if (failure->property > 0) return "no error, but it breaks " + properties[failure->property].name;
  const Run& run = real.shown();
  if (real.timed_out()) {
    const auto hung = std::ranges::find(run.ranks, Ending::kHung, &RankRecord::ending);
    return fmt::format("rank {} hangs", hung - run.ranks.begin());
  }
  const RankRecord& culprit = run.ranks[run.culprit.value_or(0)];
  return culprit.error == "SIGABRT" ? "a rank aborts" : "a rank " + describe_ending(culprit);
}

}  // namespace

Triage::Triage(CaseRunner& runner, const CheckOptions& options, bool as_is)
    : runner_(runner), options_(options), as_is_(as_is) {}

// A known fault explains a case that fails the same way and has all that the fault needs.
bool Triage::is_explained(const CaseResult& failing) const {
  const Signature signature = *failing.failure();
  const auto traits = runner_.space().traits(failing.c.typed);
  const bool has_solid =
      std::ranges::any_of(faults_, [](const Fault& fault) { return !fault.flaky; });
  const bool keep_looking = unrepeated_ < (has_solid ? kMaxUnrepeatedBesideAFault : kMaxUnrepeated);
  const auto spent = fruitless_.find(signature);
  return std::ranges::any_of(faults_, [&](const Fault& fault) {
    if (fault.flaky) return !keep_looking && fault.signature == signature;
    // An inconclusive fault must not hide a failure on real processes.
    if (!fault.certain && failing.mode != Mode::kSim) return false;
    if (faults_.size() >= kMaxFaults && fault.certain) return true;
    return shows_as(fault, signature) &&
           (includes_traits(traits, fault.traits) || failing.timed_out() ||
            (spent != fruitless_.end() && spent->second >= kMaxFruitless));
  });
}

// The processes of a search have run other cases, and a counterexample must not need those.
Fault Triage::isolate(const CaseResult& failing) {
  Fault fault{*failing.failure(), failing};
  RunOptions options = runner_.usual();
  RunOptions final = {.timeout = options.timeout, .fresh = true, .trace = true};
  const auto repeats = [&](const Case& c) {
    // Races on real processes deserve a few tries.
    for (int tries = failing.mode == Mode::kSim || failing.timed_out() ? 1 : 3; tries > 0;
         --tries) {
      CaseResult again = runner_.run(c, failing.mode, final);
      if (again.failure() != fault.signature) continue;
      fault.smallest = std::move(again);
      return true;
    }
    return false;
  };
  // A time-out has been seen twice already, the second time on fresh processes.
  fault.flaky = !failing.timed_out() && !repeats(failing.c);
  if (!fault.flaky && !as_is_) {
    if (failing.timed_out()) final.timeout *= 2;
    const Case warm = shrink(runner_, fault.smallest, options).c;
    if (warm.data != failing.c.data && !repeats(warm) && !failing.timed_out()) {
      options.fresh = true;
      repeats(shrink(runner_, fault.smallest, options).c);
    }
  }
  // Between hosts, an error that does not repeat may well be the network's.
  fault.certain = !(is_launched(runner_.ranks()) && fault.flaky && fault.signature.property == 0);
  fault.traits = runner_.space().traits(fault.smallest.c.typed);
  // A contract that leaves out what only shrinking brought in would not avoid the fault.
  const std::vector<Trait> at_first = runner_.space().traits(failing.c.typed);
  for (Trait& trait : fault.traits) {
    if (!includes_traits(at_first, {trait})) trait.hint.clear();
  }
  const auto& outcomes = fault.smallest.outcomes;
  for (size_t property = fault.signature.property + 1; property < outcomes.size(); ++property) {
    if (outcomes[property].state != Outcome::kBroken || runner_.kind().is_program) continue;
    fault.also[{property, outcomes[property].tag}] = headline(outcomes[property].message);
  }
  return fault;
}

// Merges `fault` into a known one, if it is that one again: it fails the same way and needs all
// that the known one needs, or it needs exactly the same out of the ordinary.
bool Triage::absorb(const Fault& fault) {
  for (Fault& known : faults_) {
    const bool alike = shows_as(known, fault.signature);
    if (fault.flaky) {
      if (alike) return true;
      continue;
    }
    if (known.flaky || (!known.certain && !alike) ||
        (!known.certain && fault.smallest.mode != Mode::kSim)) {
      continue;
    }
    if (runner_.kind().is_program && known.signature.property != fault.signature.property) continue;
    const bool within = includes_traits(fault.traits, known.traits);
    const bool is_same_corner = includes_traits(known.traits, fault.traits) &&
                                !std::ranges::all_of(known.traits, &Trait::is_odd);
    if (within && (alike || is_same_corner || both_mismatch(known, fault))) {
      if (!alike)
        known.also[fault.signature] =
            headline(fault.smallest.outcomes[fault.signature.property].message);
      return true;
    }
  }
  return false;
}

// The poison makes a difference only to a subject that reads a result before its wait. A subject
// whose runs differ anyway shows nothing by that, so the poisoned run must repeat too.
bool Triage::reads_early(const CaseResult& failing) {
  const auto repeats = [&](bool poison) {
    const RunOptions options{
        .timeout = options_.timeout, .fresh = true, .trace = true, .poison = poison};
    const CaseResult again = runner_.run(failing.c, Mode::kSim, options);
    // Not the ranks' whole results, since parts of those may differ between any two runs.
    const auto failure = again.failure();
    return failure && failure == failing.failure() &&
           to_text(again.outcomes[failure->property].evidence) ==
               to_text(failing.outcomes[failure->property].evidence);
  };
  return failing.shown().poisoned && !repeats(false) && repeats(true);
}

// Real processes have the last word on a fault that sim has found, with three exceptions. Calls
// that cannot meet are a proof, whatever Gloo's luck. So is a read before the wait. And Gloo knows
// none of NCCL's rules. Any other fault that Gloo does not share may be sim's own, and is not
// certain.
void Triage::confirm(Fault& fault) {
  const CaseResult& simulated = fault.smallest;
  if (simulated.mode != Mode::kSim) {
    if (!runner_.kind().brings_backend) fault.on_gloo = "fails, and was found there";
    return;
  }
  const Run& run = simulated.shown();
  const bool mismatched =
      simulated.breakdown == Breakdown::kMismatch ||
      (run.mismatch && run.mismatch->sort == Mismatch::kDevice && runner_.kind().is_program);
  // Two more slow runs are too costly for a hint, unless the hint decides the verdict.
  const bool is_slow = runner_.kind().has_slow_runs;
  const auto is_early = [&] {
    return !fault.flaky && !simulated.timed_out() && reads_early(simulated);
  };
  fault.early_read = !is_slow && is_early();
  if (options_.modes == Modes::kSim || !run.nccl_refusal.empty() ||
      simulated.outcomes.at(fault.signature.property).rests_on_nccl ||
      simulated.c.world > runner_.ranks().world_limit(Mode::kReal)) {
    return;
  }

  RunOptions options = {.timeout = options_.timeout, .fresh = true};
  // Gloo will most likely hang, and that only confirms what is proven.
  if (mismatched) options.timeout = std::min(options.timeout, kProvenDeadlockSeconds);
  const CaseResult real = runner_.run(simulated.c, Mode::kReal, options);
  fault.on_gloo = real_outcome(real, fault.signature, runner_.kind().properties);
  if (is_slow && !real.failure() && !mismatched && !is_unjudged(real, fault.signature))
    fault.early_read = is_early();
  if (fault.early_read || (mismatched && run.mismatch->sort == Mismatch::kRace)) {
    fault.on_gloo = real.failure() ? "fails too" : "passes, by luck";
  } else if (!real.failure() && !is_unjudged(real, fault.signature)) {
    fault.certain = mismatched && !fault.flaky && run.refusal.empty();
    if (fault.certain)
      fault.on_gloo =
          run.nccl_rule().empty() ? "passes, by luck" : "passes, since it has no such rule";
  }
}

CaseResult Triage::consider(CaseResult failing, int64_t number) {
  if (!runner_.kind().is_program) return consider_first(std::move(failing), number);
  const auto for_each_cause = [&](const auto& take) {
    for (size_t property = 0; property < failing.outcomes.size(); ++property) {
      if (failing.outcomes[property].state != Outcome::kBroken) continue;
      const Focus focus(runner_.scope());
      take(runner_.focus(failing, property));
    }
  };
  for_each_cause([&](const CaseResult& one) {
    if (options_.on_found && told_.insert(*one.failure()).second)
      options_.on_found(in_brief(one, runner_.kind()));
  });
  std::optional<CaseResult> real;
  for_each_cause([&](const CaseResult& one) {
    CaseResult result = real ? one : consider_first(one, number);
    if (result.mode != one.mode) real = std::move(result);
  });
  return real.value_or(std::move(failing));
}

CaseResult Triage::consider_first(CaseResult failing, int64_t number) {
  if (is_explained(failing)) return failing;
  if (on_shrinking) on_shrinking();
  if (runner_.budget != nullptr) runner_.budget->protect_repeats();
  Fault fault{*failing.failure(), failing};
  try {
    fault = isolate(failing);
  } catch (const Interrupted&) {
    // A program's processes have run nothing else, so its failure stands without a repeat.
    if (runner_.kind().is_program) faults_.push_back(std::move(fault));
    throw;
  }
  fault.found_after = number;
  unrepeated_ += fault.flaky ? 1 : 0;
  if (absorb(fault)) {
    ++fruitless_[fault.signature];
    return failing;
  }
  // It is listed before it is confirmed, so that an interrupt does not lose it.
  std::erase_if(faults_, [&](const Fault& known) {
    if (fault.flaky || known.flaky) return !fault.flaky && known.signature == fault.signature;
    return (shows_as(fault, known.signature) || both_mismatch(known, fault)) &&
           includes_traits(known.traits, fault.traits);
  });
  Fault& added = faults_.emplace_back(std::move(fault));
  confirm(added);
  // If sim refused a call as Gloo would, and this Gloo takes it, the rule is out of date.
  if (const std::string refusal = added.smallest.shown().refusal;
      !added.certain && !refusal.empty()) {
    faults_.pop_back();
    runner_.distrust(refusal);
    CaseResult real = runner_.run(failing.c, Mode::kReal);
    return real.failure() ? consider(std::move(real), number) : real;
  }
  return failing;
}

}  // namespace rankcheck::harness
