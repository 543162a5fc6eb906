#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/script/properties.h>
#include <rankcheck/properties/script/record.h>
#include <rankcheck/properties/script/witness.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

const ScriptRecord& last_record(const Trial& trial) {
  return ScriptRecord::of(trial.observation.back());
}

std::string cause_in_words(const Drift& drift) {
  switch (drift.cause) {
    case Drift::kWeights:
      return "\nThe weights differed before the step.\nUsually something changes or loads them on "
             "some "
             "ranks only, or a rank has skipped a step.";
    case Drift::kUnreduced:
      return "\nThe gradients differed first: they were never reduced, since no synchronised "
             "forward "
             "went through DDP.\nUsually mended by calling the DDP model, not its .module, and by "
             "leaving no_sync for the last batch.";
    case Drift::kGradients:
      return "\nThe gradients differed first, from equal weights.\nUsually something changes them "
             "after "
             "they are reduced, by an amount that differs between ranks.";
    case Drift::kSettings:
      return fmt::format(
          "\nThe optimizer's settings differed first, with equal weights and gradients:\n"
          "  rank {}  {}\n  rank {}  {}\nUsually mended by giving a scheduler the same "
          "steps and values on every rank.",
          drift.ranks[0], drift.settings[0], drift.ranks[1], drift.settings[1]);
    case Drift::kState:
      return "\nThe weights, gradients and settings were equal, so the optimizer's state differs.\n"
             "Usually it was loaded on some ranks only, or a rank has taken fewer steps.";
    case Drift::kUnstepped:
      return fmt::format(
          "\nRank {} took {} and rank {} took {}.\nUsually mended by deciding on all ranks "
          "together whether to step.",
          drift.ranks[0], counted(drift.steps[0], "step"), drift.ranks[1], drift.steps[1]);
    case Drift::kUnknown:
      break;
  }
  return "";
}

Json drift_lanes(const Drift& drift, int64_t world) {
  Json ranks(world, Json::array());
  for (const size_t side : {0, 1}) {
    Json& lane = ranks[drift.ranks[side]];
    const int64_t step = drift.steps[side];
    for (int64_t before = std::max<int64_t>(1, step - 2); before < step; ++before)
      lane.push_back({{"text", fmt::format("step {}", before)}, {"where", drift.where}});
    lane.push_back({{"text", fmt::format("step {}: {}", step, drift.parameter)},
                    {"where", drift.where},
                    {"parts", true}});
  }
  return {{"type", "lanes"},
          {"ranks", ranks},
          {"caption", "The steps up to the one after which the replicas differ."}};
}

std::string drift_in_words(const Drift& drift) {
  return fmt::format("{} differs between rank {} and rank {} after step {}, at {}", drift.parameter,
                     drift.ranks[0], drift.ranks[1], std::max(drift.steps[0], drift.steps[1]),
                     drift.where);
}

Outcome replicas_agree(const Trial& trial) {
  const Replicas& replicas = last_record(trial).replicas;
  if (const auto& drift = replicas.drift)
    return Outcome::broken(drift_in_words(*drift) + cause_in_words(*drift), "",
                           drift_lanes(*drift, trial.c.world));
  if (!replicas.unstepped_difference.empty()) {
    return {Outcome::kWarns,
            fmt::format("DDP's {} differs between ranks when the script ends. No torch optimizer "
                        "stepped it, so no step could be checked.",
                        replicas.unstepped_difference)};
  }
  if (const auto& drift = replicas.unwrapped_drift) {
    return {Outcome::kWarns,
            fmt::format(
                "{} started equal on all ranks and then drifted apart, at {}. Neither DDP nor a "
                "DTensor holds it.\n{}",
                drift->parameter, drift->where,
                trial.scope.contract.hint("it is meant to stay the same", "replicas", "all"))};
  }
  return replicas.compared > 0 ? Outcome::holds() : Outcome::skipped();
}

Outcome data_sharded(const Trial& trial) {
  Outcome outcome;
  if (!trial.scope.as<ScriptTerms>().is_sharded) return outcome;
  const std::string& loader = last_record(trial).loaders.training_line;
  for (const auto& [group, batches] : last_record(trial).replicas.batches) {
    const int64_t distinct = std::ranges::max(batches.classes) + 1;
    // The first may differ by chance, since it alone validates or logs, and draws as it does so.
    const bool is_first_apart = distinct == 2 && batches.members.size() > 2 &&
                                std::ranges::count(batches.classes, batches.classes[0]) == 1;
    if ((distinct == 1 || is_first_apart) && batches.varies) {
      return Outcome::broken(fmt::format(
          "ranks {} train on the same batches, in every step at {}\n{}Usually mended by a "
          "DistributedSampler, or by a seed for the data that depends on the rank.\n{}",
          fmt::join(batches.members.begin() + distinct - 1, batches.members.end(), ", "),
          batches.where, loader.empty() ? "" : "They come from the loader at " + loader + ".\n",
          trial.scope.contract.hint("that is meant", "data", "any")));
    }
    if (distinct < std::ssize(batches.members) && batches.varies) {
      outcome = {
          Outcome::kWarns,
          fmt::format("Some replicas train on the same batches in every step at {}. Is the data "
                      "shared out by LOCAL_RANK?",
                      batches.where)};
    }
    // One batch alone cannot be told from dummy data.
    if (outcome.state == Outcome::kSkipped && (distinct > 1 || batches.steps > 1))
      outcome = Outcome::holds();
  }
  if (const auto& overlap = last_record(trial).loaders.overlap) {
    const std::string words =
        overlap->words +
        "\nTheir shares overlap, and other samples are left out. Usually mended by giving every "
        "rank's sampler the same seed and the same epoch.";
    if (!overlap->is_certain) return {Outcome::kWarns, words};
    return Outcome::broken(words + "\n" + trial.scope.contract.hint("that is meant", "data", "any"),
                           "overlap");
  }
  return outcome;
}

Outcome reshuffles(const Trial& trial) {
  const Loaders& loaders = last_record(trial).loaders;
  const auto& repeat = loaders.repeat;
  if (!repeat) return loaders.compared > 0 ? Outcome::holds() : Outcome::skipped();
  return Outcome::broken(
      fmt::format("the loader at {} asks for shuffling, and has the same order in epochs {} and "
                  "{}\nrank {} drew {} "
                  "both times\n{}",
                  repeat->where, repeat->pass, repeat->pass + 1, repeat->rank,
                  excerpt(to_text(repeat->order), 60),
                  repeat->epoch.is_null()
                      ? "Usually its generator is seeded again for each epoch, with one seed."
                      : "Usually mended by calling sampler.set_epoch(epoch) before each epoch."));
}

Outcome own_devices(const Trial& trial) {
  constexpr const char* kMend =
      "Usually mended by torch.cuda.set_device(LOCAL_RANK) at the start, and by using that GPU "
      "throughout.";
  const Run& run = trial.observation.back();
  const ScriptRecord& record = last_record(trial);
  const auto& c = trial.c.as<ScriptCase>();
  const Json pretended = trial.scope.described("pretended");
  if (pretended.empty() || pretended["device"] != "cuda") return Outcome::skipped();
  std::map<std::pair<int64_t, int64_t>, int64_t> users;
  for (int64_t rank = 0; rank < c.world; ++rank) {
    const RankRecord& own = run.ranks[rank];
    if (own.result.contains("wrong_device") && run.culprit == rank) {
      return Outcome::broken(fmt::format("rank {} uses the wrong GPU, at {}\n{}\n{}", rank,
                                         own.where, own.detail, kMend),
                             "wrong");
    }
    for (const auto& [gpu, where] : record.gpus[rank]) {
      const int64_t other = users.try_emplace({c.node_of(rank), gpu}, rank).first->second;
      if (other == rank) continue;
      return Outcome::broken(
          fmt::format("rank {} and rank {} both have their model on cuda:{}, at {}\n{}", other,
                      rank, gpu, where, kMend),
          "shared");
    }
  }
  if (run.mismatch && run.mismatch->sort == Mismatch::kDevice) {
    const auto waiting = std::ranges::find(run.ranks, Ending::kWaiting, &RankRecord::ending);
    return Outcome::broken(
        fmt::format("{}{}\n{}", run.mismatch->message,
                    waiting == run.ranks.end() ? "" : ", at " + waiting->where, kMend),
        "shared");
  }
  if (record.stray_loads.empty()) return Outcome::holds();
  return {Outcome::kWarns,
          fmt::format(
              "The load at {} puts tensors on the GPU that they were saved from, which is another "
              "rank's. Give it a map_location.",
              record.stray_loads.begin()->second.at("where").get<std::string>())};
}

// Causes come before their consequences.
enum ScriptProperty { kCompleted, kDevices, kFiles };
const Property<Trial> kScriptProperties[] = {
    {"devices", "Each rank's model and collectives use its own GPU, and one that its node has.",
     own_devices},
    {"files-ordered",
     "Where one rank writes or removes a file that another uses, a collective orders the two.",
     files_ordered},
    {"replicas-agree",
     "DDP's parameters and a DTensor's replicas have the same bits after every optimizer step.",
     replicas_agree},
    {"data-sharded",
     "Replicas don't all train on the same batches, and their DistributedSamplers shuffle alike.",
     data_sharded},
    {"reshuffles", "A training loader that asks for shuffling has another order in the next epoch.",
     reshuffles},
};

// The script's own error, if every rank stopped with it before any collective.
std::string refusal_in(const Run& run) {
  const RankRecord& first = run.ranks[0];
  const auto is_alike = [&](const RankRecord& rank) {
    return rank.ending == Ending::kRaised && rank.error == first.error &&
           rank.where == first.where && !rank.result.contains("has_called");
  };
  // The ranks that a script starts by itself are never started if it fails before.
  if (!(first.result.contains("is_alone") ? is_alike(first)
                                          : std::ranges::all_of(run.ranks, is_alike)))
    return "";
  std::string output = first.trail && first.error == "SystemExit" ? first.trail->output : "";
  output.erase(output.find_last_not_of(" \r\n") + 1);
  return fmt::format("{}{}{}{}{}{}{}", first.error, first.detail.empty() ? "" : ": ", first.detail,
                     first.where.empty() ? "" : ", at ", first.where, output.empty() ? "" : "\n",
                     output);
}

}  // namespace

std::vector<PropertyInfo> script_properties() { return list_properties(kScriptProperties); }

std::vector<Outcome> judge_script(const Trial& trial) {
  return check_properties(kScriptProperties, trial);
}

void reconsider_script(const Trial& trial, std::vector<Outcome>& outcomes) {
  const Run& run = trial.observation.back();
  const auto is_broken = [&](size_t property) {
    return outcomes[property].state == Outcome::kBroken;
  };
  if (!is_broken(kCompleted)) {
    if (last_record(trial).has_group) return;
    std::ranges::fill(outcomes, Outcome::skipped());
    outcomes[kCompleted] = {Outcome::kUnknown,
                            "the script made no process group, so nothing distributed was checked\n"
                            "Ranks that a script starts by itself are followed only under "
                            "torch.multiprocessing.spawn."};
    return;
  }
  // What held so far says nothing of the rest.
  for (Outcome& outcome : outcomes) {
    if (outcome.state != Outcome::kBroken) outcome = Outcome::skipped();
  }
  const bool is_on_devices =
      is_broken(kDevices) && (outcomes[kDevices].tag == "wrong" ||
                              (run.mismatch && run.mismatch->sort == Mismatch::kDevice));
  if (is_on_devices || (is_broken(kFiles) && !trial.c.as<ScriptCase>().held.empty())) {
    outcomes[kCompleted] = Outcome::skipped();
  } else if (std::string refusal = refusal_in(run); !refusal.empty()) {
    std::ranges::fill(outcomes, Outcome::skipped());
    outcomes[kCompleted].message = std::move(refusal);
  }
}

Names script_hints(const Trial& trial) {
  const Run& run = trial.observation.back();
  if (!run.mismatch || run.culprit) return {};
  if (std::string uneven = last_record(trial).loaders.uneven(); !uneven.empty())
    return {std::move(uneven),
            "Usually mended by a DistributedSampler, which pads, or by DDP's join()."};
  return {
      "Every rank must make the same collectives in the same order, and DDP's forward and backward "
      "make some.\nUsually mended by taking the branch on all ranks, after an all_reduce of what "
      "decides it."};
}

}  // namespace rankcheck::properties
