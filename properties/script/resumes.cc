#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/script/restarts.h>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

std::optional<Outcome> empty_load_in(const Trial& trial) {
  for (size_t index = 0; index < trial.observation.size(); ++index) {
    const Run& run = trial.observation[index];
    const auto& loads = History::of(run).get<Checkpoints>().empty_loads;
    if (loads.empty() || trial.jobs[index].is_aside) continue;
    const auto& [key, load] = *loads.begin();
    Outcome outcome = Outcome::broken(
        fmt::format("the load_state_dict at {} takes none of the keys, on rank {}\nThe {} keys "
                    "start with \"{}\" and the {} do not, and strict=False hides that.\nUsually "
                    "mended by saving and loading the model that is inside the wrapper.",
                    load.where, key.first, load.extra.empty() ? "model's" : "saved",
                    load.extra.empty() ? load.lacking : load.extra,
                    load.extra.empty() ? "saved ones" : "model's"),
        "prefix");
    if (trial.jobs[index].role != Role::kCase) outcome.run = index;
    return outcome;
  }
  return std::nullopt;
}

Outcome failed(const Trial& trial, const Restart& restart) {
  const std::vector<Lapse>& lapses = restart.continuity.lapses;
  std::string words = restart.story(restart.name());
  Names resets;
  bool can_be_meant = true;
  for (const Lapse& lapse : lapses) {
    if (!lapse.is_failure) continue;
    if (!lapse.advice.empty()) words += '\n' + lapse.advice;
    can_be_meant &= !name_as_reset(lapse.sort).empty();
    resets.push_back(name_as_reset(lapse.sort));
  }
  const Contract& contract = trial.scope.contract;
  std::ranges::copy(trial.scope.as<ScriptTerms>().resets, std::back_inserter(resets));
  words += '\n';
  words += can_be_meant
               ? contract.hint("that is meant", "resets", fmt::to_string(fmt::join(resets, ",")))
               : contract.hint("it is never restarted", kUnchecked, kResumes);
  return restart.failure(trial, std::move(words), std::to_string(lapses[0].sort));
}

// A command's own number of ranks is the only one that it has.
int64_t other_world(const Trial& trial) {
  const ScriptCase& c = history_of(trial).c;
  if (set_ranks(trial.scope) > 0) return 0;
  return c.world > 2 * c.nodes ? c.world - c.nodes : c.world + c.nodes;
}

std::vector<Restart> all_restarts(const Trial& trial, const Restarts& restarts) {
  std::vector<Restart> all = restarts.whole();
  const auto has_failed = [&] {
    return std::ranges::any_of(all, &Continuity::has_failure, &Restart::continuity);
  };
  if (has_failed() || restarts.is_brief()) return all;
  restarts.probe_update(all[0]);
  std::optional<Restart> second;
  for (const Restart& first : all) {
    if (!second && !has_failed()) second = restarts.again(first);
  }
  if (second) all.push_back(*std::move(second));
  if (trial.scope.as<ScriptTerms>().is_elastic && other_world(trial) > 0 && !has_failed())
    all.push_back(restarts.on_ranks(other_world(trial), all[0]));
  return all;
}

Inquiry inquire_resumes(const Trial& trial) {
  if (auto failure = empty_load_in(trial)) return {*std::move(failure)};
  if (!Restarts::are_due(trial)) return {Outcome::skipped()};
  const Restarts restarts(trial);
  const std::vector<Restart> all = all_restarts(trial, restarts);
  Inquiry inquiry{Outcome::holds()};
  const auto warn = [&outcome = inquiry.outcome](const std::string& words) {
    outcome.message += (outcome.message.empty() ? "" : "\n") + words;
    outcome.state = Outcome::kWarns;
  };
  std::set<std::string> told;
  Names untried;
  for (Restart restart : all) {
    std::vector<Lapse>& lapses = restart.continuity.lapses;
    if (restart.continuity.has_failure()) return {failed(trial, restart)};
    std::erase_if(lapses, [&](const Lapse& each) { return !told.insert(each.words).second; });
    if (lapses.empty() || Learnt::in(trial.scope).has_warned_of_restart) continue;
    std::string words = restart.story(restart.name());
    words.replace(words.find('\n'), 1, ".\n");
    words[0] = 'A';
    for (const Lapse& lapse : lapses) words += '\n' + lapse.advice;
    warn(words);
  }
  if (!restarts.ending_when_done.empty())
    warn("A restart after the training had ended " + restarts.ending_when_done);
  if (restarts.is_brief()) return inquiry;
  const auto is_second = [](const Restart& each) { return each.unbroken->restarts > 0; };
  if (std::ranges::none_of(all, is_second))
    untried.emplace_back("a second restart, for want of a later save with steps after it");
  if (all[0].continuity.has_unseen_data)
    untried.emplace_back("the order of the data after a restart, since no batch was recognised");
  if (!restarts.has_repeatable_rates)
    untried.emplace_back("the rate after a restart, since it differs between any two runs");
  if (trial.scope.as<ScriptTerms>().is_elastic && other_world(trial) == 0)
    untried.emplace_back("a restart on another number of ranks, since the command sets that");
  inquiry.untried = fmt::to_string(fmt::join(untried, "; "));
  if (told.empty() &&
      std::ranges::any_of(all, &Continuity::differs_by_chance, &Restart::continuity)) {
    inquiry.note =
        "A restart does not go on bit for bit, as when the random numbers or the order of the data "
        "are not saved. Nothing that was trained is lost.";
  }
  return inquiry;
}

}  // namespace

ScriptProperty resumes() {
  ScriptProperty property =
      inquiring<catching<inquire_resumes>>({kResumes,
                                            "A restart from a save goes on with the weights, the "
                                            "optimizer's state, the learning rate and "
                                            "the data as the unbroken run does.",
                                            {"saves"}},
                                           [](History& history) {
                                             history.keep<Checkpoints>();
                                             history.keep<Rounds>();
                                           });
  property.learn = [](const Trial&, const Outcome& outcome, Learnt& learnt) {
    learnt.has_warned_of_restart |= outcome.state == Outcome::kWarns;
  };
  return property;
}

}  // namespace rankcheck::properties::script
