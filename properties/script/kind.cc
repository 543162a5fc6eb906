#include <fmt/format.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/properties/script/combining.h>
#include <rankcheck/properties/script/mishaps/aims.h>
#include <rankcheck/properties/script/mishaps/strikes.h>
#include <rankcheck/properties/script/restarted.h>
#include <rankcheck/properties/script/restarts.h>
#include <rankcheck/properties/script/variables.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

// Each hash seed needs an interpreter of its own, which must import torch.
constexpr int64_t kHashSeeds = 4;

ScriptProperty with_restarts(ScriptProperty property) {
  property.judges_restarts = true;
  return property;
}

// The most harmful first. A job that fails at once wastes a cluster's time, and so does one whose
// weights are lost. The others go on in silence, and race only now and then.
const std::vector<ScriptProperty>& script_properties() {
  static const std::vector<ScriptProperty> all = {with_restarts(devices()),
                                                  with_restarts(finite()),
                                                  with_restarts(replicas_agree()),
                                                  with_restarts(data_sharded()),
                                                  matches_one_process(),
                                                  resumes(),
                                                  saves_safely(),
                                                  with_restarts(reshuffles()),
                                                  metrics_match(),
                                                  with_restarts(files_ordered())};
  return all;
}

KindInfo script_info() {
  KindInfo info{
      .name = "script",
      .summary = "train.py, package.module or -- COMMAND: a whole script, as it is launched",
      .driver = "script",
      .contract_keys =
          {{"replicas",
            {"trained", "reduced", "wrapped", "all", "none"},
            "which weights must agree: all but shards, those that ranks reduce or keep equal, "
            "those of DDP and DTensors, shards too, or none"},
           {"data", {"sharded", "any"}, "whether replicas must train on different batches"},
           {"files",
            {"shared", "per-node", "unchecked"},
            "whether the nodes share a file system; unchecked leaves out files-ordered"},
           {.name = "unordered",
            .values = {"none"},
            .meaning = "paths to leave out of files-ordered, as patterns such as logs/*",
            .form = ContractKey::kNames,
            .is_quiet = true},
           {.name = "scale",
            .values = {"1", "1/world", "world"},
            .meaning = "the multiple of one process's gradient that the optimizer is to get",
            .is_quiet = true},
           {.name = "weights",
            .values = {"close", "exact"},
            .meaning = "whether a gradient that barely changes the update only earns a warning",
            .is_quiet = true},
           {.name = "metrics",
            .values = {"whole", "own"},
            .meaning = "whether a reported number must count the samples of all ranks alike",
            .is_quiet = true},
           {.name = "resets",
            .values = {"none", "optimizer", "schedule", "data"},
            .meaning = "what a restart drops on purpose",
            .form = ContractKey::kList,
            .is_quiet = true},
           {.name = "resume",
            .values = {"same", "elastic"},
            .meaning = "whether a restart may have another number of ranks",
            .is_quiet = true},
           {.name = "saves",
            .values = {"safe", "in-place"},
            .meaning = "whether a restart must survive a crash inside a save",
            .is_quiet = true},
           {.name = "never",
            .values = event_names(),
            .meaning = "the events that cannot happen, and are not tried",
            .form = ContractKey::kList,
            .is_quiet = true}},
      .judges_breakdowns = true,
      .completing_suffices = true,
      .has_slow_runs = true,
      .is_program = true,
      .naming = Kind::kScript,
      .is_contained = true};
  for (const ScriptProperty& each : script_properties()) info.properties.push_back(each.info);
  return info;
}

class ScriptKind : public Kind {
 public:
  ScriptKind() : Kind(script_info()) {}

  std::any terms(const Scope& scope) const override {
    const Contract& contract = scope.contract;
    return ScriptTerms{contract.choice<ScriptTerms::Replicas>("replicas"),
                       contract["data"] == "sharded",
                       contract.choice<ScriptTerms::Files>("files"),
                       contract.term("unordered").is_default ? Names() : contract.list("unordered"),
                       contract["scale"] == "1"       ? 0
                       : contract["scale"] == "world" ? 1
                                                      : -1,
                       contract["weights"] == "exact",
                       contract["metrics"] == "whole",
                       contract.term("resets").is_default ? Names() : contract.list("resets"),
                       contract["resume"] == "elastic",
                       contract["saves"] == "safe"};
  }
  Space space(const Scope& scope) const override { return script_space(scope); }

  Case read(const Json& data) const override { return Case::of(ScriptCase::read(data)); }
  std::string describe(const Case& c) const override { return c.as<ScriptCase>().describe(); }

  Jobs next_jobs(const Trial& whole) const override {
    if (is_lenient(whole))
      return whole.jobs.empty() ? Jobs{job_of(whole.c.as<ScriptCase>(), whole.scope)} : Jobs();
    if (std::ranges::any_of(whole.observation, &Run::out_of_memory)) return probe_memory(whole);
    // An event comes once the same case has run without it.
    const bool is_known = whole.c.as<ScriptCase>().event != 0 && known_profile(whole) != nullptr;
    Jobs jobs = is_known ? Jobs() : next_plain_jobs(whole);
    return jobs.empty() ? next_event_jobs(whole) : jobs;
  }

  static Jobs next_plain_jobs(const Trial& whole) {
    const Excerpt own(whole);
    const Trial trial = own.trial();
    Jobs optional;  // They come last, since the budget may leave them out.
    for (const ScriptProperty& property : script_properties()) {
      if (property.probes == nullptr || contains(trial.scope.unchecked, property.info.name))
        continue;
      Jobs probes = property.probes(trial);
      if (!std::ranges::all_of(probes, &Job::is_optional)) return probes;
      if (optional.empty()) optional = std::move(probes);
    }
    if (optional.empty()) optional = judge_restarts(whole, script_properties()).next;
    if (!optional.empty()) return optional;
    if (trial.last(Role::kCase) != nullptr) return probe_error(trial);
    if (has_settled_race(trial)) return {};
    ScriptCase plain = trial.c.as<ScriptCase>().without_event();
    plain.held.clear();
    Job job = job_of(plain, trial.scope);
    if (job.launch) job.launch->keeps_disks = Restarts::are_due(trial);
    return {std::move(job)};
  }

  std::vector<Outcome> judge(const Trial& whole) const override {
    const Excerpt own(whole);
    const Trial trial = own.trial();
    if (trial.jobs.empty() || is_lenient(whole)) return {script_properties().size(), Outcome()};
    const AfterRestarts restarts = judge_restarts(whole, script_properties());
    std::vector<Outcome> outcomes;
    for (const ScriptProperty& property : script_properties()) {
      const std::string& name = property.info.name;
      const bool can_judge = trial.last(Role::kCase) != nullptr || name == kFilesOrdered;
      outcomes.push_back(restarts.failures.contains(name) ? restarts.failures.at(name)
                         : can_judge                      ? own.in_whole(property.judge(trial))
                                                          : Outcome::skipped());
    }
    return outcomes;
  }

  void reconsider(const Trial& trial, std::vector<Outcome>& outcomes) const override {
    const auto leave_only = [&](Outcome completed) {
      std::ranges::fill(outcomes, Outcome::skipped());
      outcomes[0] = std::move(completed);
    };
    if (struck_run(trial) != nullptr) return judge_strike(trial, property_names(), outcomes);
    if (std::string lack = lack_of_memory(trial); !lack.empty())
      return leave_only(
          {.state = Outcome::kUnknown, .message = std::move(lack), .is_misuse = true});
    const Run* run = trial.last(Role::kCase);
    if (run == nullptr) return;
    const History& history = History::of(*run);
    // A race that has been shown may strike by itself in a later case, where Gloo cannot tell of
    // it.
    if (outcomes[0].state == Outcome::kBroken && Learnt::in(trial.scope).has_shown_race &&
        trial.c.as<ScriptCase>().held.empty() && (has_races(trial) || !history.has_order))
      return leave_only(Outcome::skipped());
    if (outcomes[0].state != Outcome::kBroken) {
      if (!history.has_group) {
        return leave_only(
            {Outcome::kUnknown,
             "the script made no process group, so nothing distributed was checked\n"
             "If it needs a launcher of its own, check that: rankcheck check -- COMMAND"});
      }
      if (run->unjudged_groups.empty()) return;
      outcomes[0] = {
          Outcome::kUnknown,
          fmt::format("it also made a group of {}, which was not judged\nrankcheck follows one "
                      "group at a time. Check that part of the command by itself.",
                      counted(*run->unjudged_groups.begin(), "rank"))};
      return;
    }
    // What held so far says nothing of the rest.
    for (Outcome& outcome : outcomes) {
      if (outcome.state != Outcome::kBroken) outcome = Outcome::skipped();
    }
    const auto is_shown_by_probe = [](const Outcome& each) { return each.run.has_value(); };
    if ((outcomes[1].state == Outcome::kBroken && broke_on_devices(*run)) ||
        std::ranges::any_of(outcomes, is_shown_by_probe)) {
      outcomes[0] = Outcome::skipped();
    } else if (std::string refusal = refusal_in(*run); !refusal.empty()) {
      leave_only(Outcome::skipped(std::move(refusal)));
    }
  }

  void learn(const Trial& whole, const std::vector<Outcome>& outcomes,
             Scope& scope) const override {
    const Excerpt excerpt(whole);
    const Trial trial = excerpt.trial();
    Learnt learnt = Learnt::in(scope);
    learn_of_events(whole, outcomes, learnt);
    if (trial.jobs.empty() || is_lenient(whole)) {
      scope.learnt = std::move(learnt);
      return;
    }
    if (outcomes[0].state == Outcome::kSkipped && !outcomes[0].message.empty()) {
      learnt.refusals.emplace(trial.c.world, outcomes[0].message);
      if (learnt.first_refusal.empty()) learnt.first_refusal = refusal_in_full(trial);
    } else {
      learnt.has_started = true;
    }
    if (outcomes[0].state != Outcome::kUnknown) learnt.probed_races = probed_races(trial);
    const Outcome& files = outcomes[index_of(property_names(), kFilesOrdered)];
    learnt.has_shown_race |= files.state == Outcome::kBroken && !files.direct_case.is_null();
    const Outcome& replicas = outcomes[index_of(property_names(), "replicas-agree")];
    learnt.does_combine |= has_probed_combining(trial) &&
                           (replicas.state == Outcome::kHolds || !replicas.reason.empty());
    for (size_t index = 0; index < script_properties().size(); ++index) {
      const ScriptProperty& property = script_properties()[index];
      if (property.learn != nullptr) property.learn(trial, outcomes[index + 1], learnt);
      if (property.remarks == nullptr || outcomes[0].state != Outcome::kHolds ||
          trial.last(Role::kCase) == nullptr || contains(scope.unchecked, property.info.name))
        continue;
      const Remarks now = property.remarks(trial);
      Remarks& first = learnt.remarks[property.info.name];
      if (first.untried.empty()) first.untried = now.untried;
      if (first.note.empty()) first.note = now.note;
    }
    learn_of_restarts(trial, outcomes, learnt);
    learnt.saw = what_it_saw(trial, learnt.saw);
    scope.learnt = std::move(learnt);
  }

  Declarations skipped(const Trial& trial) const override {
    Declarations all;
    if (struck_run(trial) != nullptr) return unfired_in(trial);
    if (const Run& run = *trial.last(Role::kCase); run.was_cut && !run.steps_in_time) {
      all["steps"] = "the rest of the script, after " +
                     counted(trial.scope.max_steps.value_or(0), "step") + " (--steps)";
    }
    for (const auto& [name, remarks] : Learnt::in(trial.scope).remarks) {
      if (!remarks.untried.empty()) all[name] = remarks.untried;
    }
    const std::vector<Ended>& endings = history_of(trial).endings;
    if (std::ranges::any_of(endings, &Ended::compiled))
      all["compile"] = "torch.compile, which ran eagerly";
    return all;
  }

  Explanation explain(const Trial& trial) const override {
    const Run* run = trial.last(Role::kCase);
    if (trial.c.as<ScriptCase>().event != 0 && struck_run(trial) != nullptr) return {};
    if (std::string alone = error_on_one_process(trial); !alone.empty())
      return {{std::move(alone)}};
    return {run != nullptr ? hints_at_mismatch(*run) : Names()};
  }
  Conclusion conclude(const Scope& scope) const override {
    const Json& saw = Learnt::in(scope).saw;
    Conclusion all{
        .warnings = account_for_refusals(scope), .saw = saw, .saw_in_words = saw_in_words(saw)};
    for (const auto& [name, remarks] : Learnt::in(scope).remarks) {
      if (!remarks.note.empty()) all.notes.push_back(remarks.note);
    }
    account_for_events(scope, all);
    return all;
  }

 private:
  // A case whose restarts have shown a fault must show it again, as it is shrunk and confirmed.
  void learn_of_restarts(const Trial& trial, const std::vector<Outcome>& outcomes,
                         Learnt& learnt) const {
    const std::array own = {outcomes[index_of(property_names(), kResumes)],
                            outcomes[index_of(property_names(), kSavesSafely)]};
    const auto has_restarted = [](const Job& job) {
      return job.launch && job.launch->restarts > 0;
    };
    const auto& c = trial.c.as<ScriptCase>();
    if (std::ranges::count(own, Outcome::kBroken, &Outcome::state) > 0 ||
        std::ranges::any_of(outcomes, is_after_restart)) {
      learnt.misresumed_on = std::min(learnt.misresumed_on, c.world);
    } else if (std::ranges::any_of(trial.jobs, has_restarted)) {
      learnt.never_resumes = learnt.restarted.empty() &&
                             std::ranges::count(own, Outcome::kSkipped, &Outcome::state) == 2;
      learnt.restarted.emplace(c.world, c.nodes);
    }
  }
};

}  // namespace

const Learnt& Learnt::in(const Scope& scope) {
  static const Learnt nothing;
  return scope.learnt.has_value() ? std::any_cast<const Learnt&>(scope.learnt) : nothing;
}

Job job_of(const ScriptCase& c, const Scope& scope, const std::string& purpose) {
  const auto& terms = scope.as<ScriptTerms>();
  Launch launch{.nodes = c.nodes,
                .arguments = scope.argv,
                .max_steps = scope.max_steps,
                .disks = Disks(terms.files == ScriptTerms::kPerNode ? c.nodes : 1)};
  launch.watch = [c, terms, purpose](Mode mode) {
    auto history = std::make_shared<History>(c, terms, mode, purpose);
    for (const ScriptProperty& property : script_properties()) property.follow(*history);
    history->keep<Habits>();
    return history;
  };
  Job job{.question = purpose, .rng_seed = c.rng_seed};
  for (int64_t rank = 0; rank < c.world; ++rank) {
    job.tasks.emplace_back();
    job.hash_seeds.push_back(c.hash_seed + rank % kHashSeeds);
    launch.environments.push_back(variables_of(c, rank, scope.described("scheduler")));
  }
  job.launch = std::move(launch);
  return job;
}

}  // namespace rankcheck::properties::script

const rankcheck::harness::Kind& rankcheck::properties::script_kind() {
  static const script::ScriptKind kind;
  return kind;
}
