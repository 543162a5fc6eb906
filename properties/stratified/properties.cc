#include <fmt/format.h>
#include <rankcheck/properties/shared/samplers/epochs.h>
#include <rankcheck/properties/shared/skips.h>
#include <rankcheck/properties/stratified/parts.h>
#include <rankcheck/reference/samplers.h>

namespace rankcheck::properties::stratified {
namespace {

using harness::counted;
using sampler::brief;
using sampler::Epoch;
using sampler::Pass;

constexpr const char* kOtherStrategy =
    "no case had that strategy; declare `strategy` if the sampler follows it";

struct Facts {
  const Case& c;
  sampler::Epochs epochs;
  const Terms& terms;

  bool promises(Strategy strategy) const { return terms.strategy && c.strategy == strategy; }
  std::string hint(const char* condition, const char* key) const {
    return epochs.contract.hint(condition, key, "any");
  }
  bool has(int64_t index) const { return index >= 0 && index < c.size(); }
};

// The first fault that `check(pass)` describes, told of its rank.
template <typename Check>
Outcome each_pass(const Facts& f, Check check) {
  return f.epochs.each([&](const Epoch& epoch) {
    for (size_t rank = 0; rank < epoch.ranks.size(); ++rank) {
      const std::string fault = check(epoch.ranks[rank]);
      if (!fault.empty())
        return Outcome::broken(
            fmt::format("rank {} {}{}{}", rank, fault, epoch.when, epoch.listing()));
    }
    return Outcome::holds();
  });
}

Outcome batch_size(const Facts& f) {
  return each_pass(f, [&](const Pass& pass) -> std::string {
    if (!pass.batches) return pass.indices.empty() ? "" : "yields single indices, not batches";
    for (size_t batch = 0; batch < pass.batches->size(); ++batch) {
      const int64_t size = (*pass.batches)[batch];
      if (size != f.c.batch_size)
        return fmt::format("has {} in batch {}, not {}", counted(size, "sample"), batch,
                           f.c.batch_size);
    }
    return "";
  });
}

Outcome group_coverage(const Facts& f) {
  Outcome outcome = each_pass(f, [](const Pass& pass) -> std::string {
    return pass.items() == 0 ? "yields no batch at all" : "";
  });
  // Else every batch that lacks a group would shrink to data that is too small for a batch.
  outcome.tag = "no batch";
  if (outcome.state == Outcome::kBroken) return outcome;
  return each_pass(f, [&](const Pass& pass) -> std::string {
    Ints last_seen_in(f.c.groups(), -1);
    int64_t number = 0;
    for (const auto batch : pass.split()) {
      for (const int64_t index : batch) {
        if (f.has(index)) last_seen_in[f.c.group_of[index]] = number;
      }
      const int64_t held = std::ranges::count(last_seen_in, number);
      if (held < f.c.due_groups(f.terms)) {
        const auto absent = std::ranges::min_element(last_seen_in);
        return f.terms.groups_per_batch
                   ? fmt::format("has only {} in batch {}", counted(held, "group"), number)
                   : fmt::format("has no sample of the group {} in batch {}",
                                 f.c.name(absent - last_seen_in.begin()), number);
      }
      ++number;
    }
    return "";
  });
}

Outcome disjoint(const Facts& f) {
  if (f.c.plan.world == 1) return Outcome::inapplicable(kOnlyOneRank);
  return f.epochs.each([&](const Epoch& epoch) {
    std::vector<int32_t> owners(f.c.size(), -1);
    for (int32_t rank = 0; rank < std::ssize(epoch.ranks); ++rank) {
      for (const int64_t index : epoch.ranks[rank].indices) {
        if (!f.has(index)) continue;
        if (owners[index] >= 0 && owners[index] != rank) {
          return Outcome::broken(fmt::format(
              "ranks {} and {} both draw sample {}{}{}\nAll ranks must cut up the same order of "
              "each group. The global generators and the order of a set of strings differ by rank.",
              owners[index], rank, index, epoch.when, epoch.listing()));
        }
        owners[index] = rank;
      }
    }
    return Outcome::holds();
  });
}

// Whether the same groups get the leftover slots in every epoch of a long run.
bool favours_groups(const Facts& f) {
  const auto totals_of = [&](const Epoch& epoch) {
    Ints totals(f.c.groups());
    for (const Pass& pass : epoch.ranks) {
      for (const int64_t index : pass.indices) {
        if (f.has(index)) ++totals[f.c.group_of[index]];
      }
    }
    return totals;
  };
  const auto run = f.epochs.run();
  const Ints first = totals_of(run[0]);
  return std::ssize(run) >= sampler::kLongRun &&
         std::ranges::min(first) < std::ranges::max(first) &&
         std::ranges::all_of(run, [&](const Epoch& epoch) { return totals_of(epoch) == first; });
}

Outcome balanced(const Facts& f) {
  if (!f.terms.is_even)
    return Outcome::inapplicable("the contract says balance=any; leave that out to check it");
  Outcome outcome = each_pass(f, [&](const Pass& pass) -> std::string {
    Ints totals(f.c.groups());
    int64_t number = 0;
    for (const auto batch : pass.split()) {
      for (const int64_t index : batch) {
        if (f.has(index)) ++totals[f.c.group_of[index]];
      }
      const auto [least, most] = std::ranges::minmax_element(totals);
      if (*most - *least > 1) {
        return fmt::format("has drawn {} of the group {} and {} of the group {} by batch {}", *most,
                           f.c.name(most - totals.begin()), *least,
                           f.c.name(least - totals.begin()), number);
      }
      ++number;
    }
    return "";
  });
  if (outcome.state == Outcome::kBroken)
    outcome.message += "\n" + f.hint("groups need not be drawn equally", "balance");
  if (outcome.state == Outcome::kHolds && favours_groups(f)) {
    return {Outcome::kWarns,
            "Where the groups do not divide an epoch's draws, the same groups get one more in "
            "every epoch."};
  }
  return outcome;
}

Outcome oversample_covers(const Facts& f) {
  if (!f.promises(Strategy::kOversample)) return Outcome::inapplicable(kOtherStrategy);
  return f.epochs.each([&](const Epoch& epoch) {
    if (epoch.cut()) return Outcome::skipped();
    const auto draws = epoch.draws(f.c.size());
    std::vector<Ints> lost(f.c.groups());
    for (int64_t sample = 0; sample < f.c.size(); ++sample) {
      if (draws[sample] == 0) lost[f.c.group_of[sample]].push_back(sample);
    }
    for (int64_t group = 0; group < f.c.groups(); ++group) {
      if (std::ssize(lost[group]) < f.c.plan.world) continue;
      return Outcome::broken(fmt::format(
          "no rank draws {} of the {} of the group {}, and at most {} may be left over{}\n  lost: "
          "{}{}\n{}",
          lost[group].size(), counted(f.c.sizes[group], "sample"), f.c.name(group),
          f.c.plan.world - 1, epoch.when, brief(lost[group]), epoch.listing(),
          f.hint("an epoch need not draw them all", "strategy")));
    }
    return Outcome::holds();
  });
}

Outcome undersample_no_repeats(const Facts& f) {
  if (!f.promises(Strategy::kUndersample)) return Outcome::inapplicable(kOtherStrategy);
  return each_pass(f, [&](const Pass& pass) -> std::string {
    Ints sorted = pass.indices;
    std::ranges::sort(sorted);
    const auto repeat = std::ranges::adjacent_find(sorted);
    if (repeat == sorted.end() || pass.items() == 1) return "";
    return fmt::format("draws sample {} twice in an undersampled epoch of {}", *repeat,
                       pass.counted(pass.items()));
  });
}

// A sampler is surely free to order the samples of one group over different batches.
Outcome reshuffles(const Facts& f) {
  int64_t freedom = INT64_MAX;
  for (const Pass& pass : f.epochs.all[0].ranks) {
    Ints distinct(f.c.groups());
    std::vector<bool> seen(f.c.size());
    for (const int64_t index : pass.indices) {
      if (!f.has(index) || seen[index]) continue;
      seen[index] = true;
      ++distinct[f.c.group_of[index]];
    }
    const int64_t per_batch =
        (f.c.batch_size + f.c.due_groups(f.terms) - 1) / f.c.due_groups(f.terms);
    freedom = std::min({freedom, pass.items(), std::ranges::max(distinct) / per_batch});
  }
  return sampler::reshuffles(f.epochs, freedom);
}

// How many batches an epoch has is for the other properties to judge.
Outcome matches_order(const Facts& f) {
  if (!f.terms.is_ordered) return Outcome::inapplicable(sampler::kNoOrder);
  reference::Stratification setup{.labels = {f.c.group_of.begin(), f.c.group_of.end()},
                                  .batch_size = f.c.batch_size,
                                  .strategy = strategy_names()[static_cast<int>(f.c.strategy)],
                                  .world = f.c.plan.world,
                                  .ignite_length = true};
  return f.epochs.each([&](const Epoch& epoch) {
    if (!epoch.is_ordered) return Outcome::skipped();
    setup.seed = epoch.seed;
    setup.epoch = epoch.number;
    for (int64_t rank = 0; rank < setup.world; ++rank) {
      const auto due = reference::stratified_batches(setup, rank);
      const auto got = epoch.ranks[rank].split();
      const auto [ours, theirs] = std::ranges::mismatch(due, got, std::ranges::equal);
      if (ours == due.end() || theirs == got.end()) continue;
      return Outcome::broken(
          fmt::format("rank {} leaves Ignite's order at batch {}{}\n  due       {}\n  it yields {}",
                      rank, ours - due.begin(), epoch.when, brief(*ours), brief(*theirs)));
    }
    return Outcome::holds();
  });
}

constexpr harness::Property<Facts> kProperties[] = {
    {"refuses-impossible",
     "It raises if a batch can't hold every group, or a group can't reach every rank.",
     [](const Facts&) {
       return Outcome::inapplicable(
           "no case was impossible to serve; run more cases, with fewer fields pinned");
     }},
    {"in-range", "Every index is one of the dataset's.",
     [](const Facts& f) { return sampler::in_range(f.epochs); }},
    {"no-aliasing", "A batch stays as it was yielded.",
     [](const Facts& f) { return sampler::no_aliasing(f.epochs); }},
    {"batch-size", "Every batch has exactly batch_size indices.", batch_size},
    {"group-coverage",
     "Every batch on every rank holds every group, or as many as groups-per-batch.",
     group_coverage},
    {"equal-lengths", "Every rank yields as many batches.",
     [](const Facts& f) { return sampler::equal_lengths(f.epochs, 0); }},
    {"len-matches", "len() is the number of batches yielded.",
     [](const Facts& f) { return sampler::len_matches(f.epochs); }},
    {"disjoint", "Ranks share no sample.", disjoint},
    {"balanced", "On a rank, the groups' totals stay within one of each other.", balanced},
    {"oversample-covers", "Oversampling draws all of each group, but for fewer samples than ranks.",
     oversample_covers},
    {"undersample-no-repeats", "Undersampling draws nothing twice, unless the epoch is one batch.",
     undersample_no_repeats},
    {"repeatable",
     "A fresh instance yields the same, whatever the global generators and the hash seed.",
     [](const Facts& f) { return sampler::repeatable(f.epochs); }},
    {"reshuffles", "Another epoch or seed gives another order.", reshuffles},
    {"no-starvation", "No sample is left out of every epoch.",
     [](const Facts& f) { return sampler::no_starvation(f.epochs, f.c.group_of); }},
    {"resumes", "A fresh instance, given the epoch and a saved state, yields the rest.",
     [](const Facts& f) { return sampler::resumes(f.epochs); }},
    {"matches-order", "The batches are the declared ones, bit for bit.", matches_order},
};

// One rank that raises stops the whole run, which is all that a refusal is for.
Outcome refuses_impossible(const harness::Trial& trial, const Case& c, const Terms& terms) {
  const auto refused = [](const harness::RankRecord& rank) {
    return rank.result.contains("refused");
  };
  if (std::ranges::none_of(trial.observation[0].ranks, refused)) {
    return Outcome::broken(fmt::format("{}, but no rank raises", c.obstacle(terms)),
                           c.batch_size < c.due_groups(terms) ? "batch" : "group");
  }
  if (!trial.scope.fixed.contains("labels")) return Outcome::holds();
  return {Outcome::kUnknown,
          fmt::format("no sampler can serve these labels, and this one rightly raises: {}",
                      c.obstacle(terms))};
}

}  // namespace

std::vector<harness::PropertyInfo> list_properties() {
  return harness::list_properties(kProperties);
}

std::vector<Outcome> judge(const harness::Trial& trial) {
  const auto& c = trial.c.as<Case>();
  const auto& terms = trial.scope.as<Terms>();
  if (!c.obstacle(terms).empty()) {
    std::vector<Outcome> outcomes(std::size(kProperties));
    outcomes[0] = refuses_impossible(trial, c, terms);
    return outcomes;
  }
  const Facts facts{c, {trial, c.plan, c.size(), terms.loop}, terms};
  return harness::check_properties(kProperties, facts);
}

}  // namespace rankcheck::properties::stratified
