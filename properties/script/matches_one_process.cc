// Each reference alone would blame many sound scripts: the joined one those with chance or a sum in
// their loss, and the twin those whose samples meet, as in a contrastive loss. So the gradient is
// right if either agrees, and wrong only if one that has the ranks' loss does not.
#include <fmt/format.h>
#include <rankcheck/properties/script/gap_words.h>
#include <rankcheck/properties/script/mixture.h>
#include <rankcheck/properties/script/references.h>

#include <cmath>
#include <list>

namespace rankcheck::properties::script {
namespace {

using namespace harness;

constexpr double kMadeUp = 0.05;

// The ranks' run and the one process's, for one of the two references.
struct Pairing {
  bool is_twin;
  std::string trouble;
  std::vector<Gap> rounds = {};  // none if there was trouble

  const Gap& first() const { return rounds.front(); }
};

bool may_reduce_late(const Gap& gap) {
  return gap.on_rank_zero().has_calls || gap.on_rank_zero().is_by_hand;
}

// Whether `ratio` is nearer to 1 than to `factor`.
bool is_unmoved_by(double ratio, double factor) {
  return std::abs(std::log(ratio)) < std::abs(std::log(ratio / factor));
}

bool does_rate_make_up(const Gap& gap) {
  const auto is_made_up = [&](const Gap::Weight& each) {
    return gap.error(each, each.factor()) > kMadeUp || !(length_of(each.update.alone) > 0) ||
           std::abs(each.update.ratio() * each.rates - 1) < kMadeUp;
  };
  return gap.is_linear && std::ranges::all_of(gap.weights, is_made_up);
}

class Matching {
 public:
  explicit Matching(const Trial& trial)
      : trial_(trial),
        terms_(trial.scope.as<ScriptTerms>()),
        references_(trial),
        scale_(std::pow(trial.c.world, terms_.scale_power)) {}

  Outcome judge() {
    if (const auto first = references_.first(); !first.trouble.empty()) {
      throw Unjudged{"the run on one process " + first.trouble,
                     "if it needs other arguments there, give them with --one-process-with"};
    }
    // The joined reference shows more, but the twin takes one run less, and will do for a layout
    // that is not the first.
    if (Learnt::in(trial_.scope).has_matched) {
      const Pairing twin = pair(true, false);
      if (agrees(twin) && !may_reduce_late(twin.first())) return judge_second_round(twin, scale_);
    }
    const auto dealt = references_.dealt();
    const bool by_updates = dealt.trouble.empty() && reduces_late(dealt.measures);
    const Pairing& joined = pairings_.emplace_back(pair(false, by_updates));
    if (agrees(joined)) return judge_second_round(joined, scale_);
    if (is_whole_loss_scaled(joined)) return judge_difference();
    const Pairing& twin = pairings_.emplace_back(pair(true, by_updates));
    if (!agrees(twin)) return judge_difference();
    Outcome outcome = judge_second_round(twin, scale_);
    if (outcome.state != Outcome::kHolds || joined.rounds.empty()) return outcome;
    // Where all ranks have one batch, it does not matter whose gradient counts.
    switch (mixture_of(joined.first())) {
      case Mixture::kUnequal:
        return barely(words(joined, joined.first()).unequally_weighted(), "");
      case Mixture::kUnreduced:
        return words(joined, joined.first()).unreduced();
      case Mixture::kUnknown:
        break;
    }
    return outcome;
  }

  // Of the one process's values, in the reference that came last.
  double share() const {
    return pairings_.empty() || pairings_.back().rounds.empty() ? 1
                                                                : pairings_.back().first().share;
  }

 private:
  bool agrees(const Pairing& pairing) const {
    return !pairing.rounds.empty() && pairing.first().fit(scale_) == Gap::kAgrees;
  }

  // A model with an expert for each rank grows with the ranks, and one process lacks the others.
  // Its router shows that, or else an all-to-all in a layout that the user has not said how to
  // undo.
  bool may_have_own_weights(const Measures& ranks, const Measures& alone) const {
    const std::optional<Look>& look = Courses::in(history_of(trial_))[0].first_look;
    return ranks.round(0)[0]->values > alone.round(0)[0]->values ||
           (look && look->has_exchanged && trial_.scope.one_process_with.empty());
  }

  Pairing pair(bool is_twin, bool by_updates) {
    const auto ranks = is_twin ? references_.twin() : references_.dealt();
    if (!ranks.trouble.empty()) return {is_twin, "the run on the ranks " + ranks.trouble};
    const auto alone = is_twin ? references_.first() : references_.joined();
    if (!alone.trouble.empty()) return {is_twin, "the run on one process " + alone.trouble};
    Pairing pairing{is_twin, "no weight of the ranks was found among those of one process"};
    const Gap::Terms terms{by_updates, may_have_own_weights(ranks.measures, alone.measures)};
    for (size_t round = 0; round < std::min(ranks.measures.rounds(), alone.measures.rounds());
         ++round) {
      Gap gap(ranks.measures, alone.measures, round, terms);
      if (gap.weights.empty()) break;
      pairing.rounds.push_back(std::move(gap));
    }
    return pairing;
  }

  GapWords words(const Pairing& pairing, const Gap& gap) const {
    return {gap, trial_.scope.contract, scale_, pairing.is_twin};
  }

  // For a difference that hardly changes the update.
  Outcome barely(Outcome failure, const std::string& why) const {
    if (terms_.needs_exact_weights) return failure;
    std::string text = failure.message;
    text[0] = static_cast<char>(std::toupper(text[0]));
    return {Outcome::kWarns,
            fmt::format("{}\n{}{}", text, why,
                        trial_.scope.contract.hint("that should fail", "weights", "exact"))};
  }

  // The first round has agreed, at this factor. In the second any clipping bites.
  Outcome judge_second_round(const Pairing& pairing, double factor) const {
    if (pairing.rounds.size() < 2) return Outcome::holds();
    const Gap& gap = pairing.rounds[1];
    const bool is_steady = gap.on_one().passes == pairing.first().on_one().passes &&
                           gap.on_rank_zero().passes == pairing.first().on_rank_zero().passes;
    // A script that moves its weights along a gradient between two passes now moves them far.
    const bool is_same_work =
        gap.is_same_work() &&
        std::ranges::includes(gap.same_losses(), pairing.first().same_losses());
    // One side may not be clipped all the way, if its gradient is smaller by the factor.
    const double found = gap.whole.factor();
    const double due = std::clamp(found, std::min(factor, 1.0), std::max(factor, 1.0));
    if (!is_steady || !is_same_work || gap.fit(due) != Gap::kDiffers) return Outcome::holds();
    GapWords own = words(pairing, gap);
    own.scale = due;
    return own.wrongly_clipped();
  }

  // Only a reference that has done the ranks' work can show a fault.
  bool can_blame(const Pairing& pairing) const {
    if (pairing.rounds.empty() || !pairing.first().is_same_work()) return false;
    // In half precision other draws may well give the same loss.
    const Gap& gap = pairing.first();
    return pairing.is_twin || !gap.is_coarse() || !gap.alone().draws ||
           gap.fit(gap.whole.factor()) == Gap::kAgrees;
  }

  // Ranks that each compute the loss of all batches have no use for the twin, whose loss is then
  // another. Its gradient may still agree by chance, where that loss is nearly linear.
  bool is_whole_loss_scaled(const Pairing& joined) const {
    if (!can_blame(joined)) return false;
    const Gap& gap = joined.first();
    return gap.have_all_whole_loss() && gap.fit(gap.whole.factor()) == Gap::kAgrees;
  }

  Unjudged why_not_judged() const {
    const auto twin = std::ranges::find(pairings_, true, &Pairing::is_twin);
    const auto made =
        twin->rounds.empty() ? std::ranges::find(pairings_, false, &Pairing::is_twin) : twin;
    if (made->rounds.empty()) {
      return {twin->trouble,
              "it must be able to start from the same seed and batch as one process"};
    }
    const auto* module = made->first().first_other_output();
    return {fmt::format("its gradient is not that of one process, but neither is its loss{}",
                        module == nullptr ? ""
                                          : fmt::format(": the output first differs at {}, {}",
                                                        module->label, module->where)),
            "unless that is a fault, turn off its noise and start its shards from one whole model"};
  }

  Outcome judge_difference() {
    // The nearest, and of two that are as near the one with a simpler story.
    const auto distance = [&](const Pairing* each) {
      const Gap& gap = each->first();
      return std::tuple(gap.fit(scale_), gap.fit(gap.whole.factor()), !each->is_twin);
    };
    std::vector<const Pairing*> blaming;
    for (const Pairing& each : pairings_) {
      if (can_blame(each)) blaming.push_back(&each);
    }
    if (blaming.empty()) throw why_not_judged();
    const Pairing& nearest = *std::ranges::min(blaming, {}, distance);
    const Gap& gap = nearest.first();
    if (!gap.is_linear && (gap.is_by_updates || is_left_to_optimizer())) {
      throw Unjudged{
          "its optimizer reduces the gradients itself, and its update is not that of one process",
          "reduce them before the step"};
    }
    if (gap.fit(scale_) == Gap::kBlurred) {
      throw Unjudged{
          fmt::format("its gradient differs from that of one process, but rounding in {} "
                      "could explain that",
                      gap.precision().name),
          "check it in float32"};
    }
    rule_out_doubts(gap);
    for (const Pairing* each : blaming) {
      if (const auto factor = meant_factor(*each)) return judge_second_round(*each, *factor);
    }
    Outcome failure = words(nearest, gap).wrong();
    if (gap.fit(scale_) == Gap::kClose) return barely(std::move(failure), "");
    if (!is_evened_out(nearest)) return failure;
    return barely(std::move(failure),
                  "Its optimizer evens out a constant factor, as Adam does, and nothing clips. ");
  }

  // The ranks' gradients still differ when it gets them.
  bool is_left_to_optimizer() const {
    const Pairing& joined = pairings_.front();
    return !joined.rounds.empty() && joined.first().on_rank_zero().has_calls &&
           joined.first().has_copies_that_differ();
  }

  void rule_out_doubts(const Gap& gap) {
    if (gap.ranks().has_run_out && gap.on_one().passes != gap.on_rank_zero().passes)
      throw Unjudged{"its ranks run out of batches within their first step", "give it more data"};
    if (gap.is_by_updates && gap.on_one().is_by_hand && gap.whole.factor() > scale_ &&
        gap.fit(gap.whole.factor()) == Gap::kAgrees) {
      throw Unjudged{
          "its own update is larger than that of one process, as it would be at a larger learning "
          "rate",
          "give it the same rate on any number of ranks"};
    }
    const auto silent = references_.silent();
    if (silent.trouble == kLeftOut) throw Unjudged{"a further run " + silent.trouble, "raise that"};
    if (silent.measures.rounds() == 0) return;
    for (const Measured::Part& part : silent.measures.round(0)[0]->parts) {
      if (const double length = length_of(part.gradient); length > 0 && std::isfinite(length)) {
        throw Unjudged{
            fmt::format("it adds noise or a term of its own to the gradient of {}", part.name),
            "turn that off for the check"};
      }
    }
  }

  bool is_loss_a_sum() {
    const Measures& copied = references_.silent().measures;
    if (copied.rounds() == 0) return false;
    const Sketch& one = references_.first().measures.round(0)[0]->losses;
    const Sketch& all = copied.round(0)[0]->losses;
    return !one.empty() && !all.empty() && all[0] / one[0] > std::sqrt(trial_.c.world);
  }

  // A summed loss may be summed or averaged over the ranks that have batches of their own.
  std::optional<double> meant_factor(const Pairing& pairing) {
    const Gap& gap = pairing.first();
    const double factor = gap.whole.factor();
    if (gap.fit(factor) != Gap::kAgrees || scale_ != 1) return std::nullopt;
    for (int64_t parts = 2; parts <= trial_.c.world; ++parts) {
      const double due = std::pow(parts, pairing.is_twin ? 1 : -1);
      if (trial_.c.world % parts == 0 && gap.fit(due) == Gap::kAgrees && is_loss_a_sum())
        return factor;
    }
    const auto is_made_up = [&](const Gap& each) {
      return each.fit(factor) == Gap::kAgrees && does_rate_make_up(each) &&
             (each.weights[0].rates != 1 || each.on_one().is_by_hand);
    };
    return std::ranges::any_of(pairing.rounds, is_made_up) ? std::optional(factor) : std::nullopt;
  }

  bool is_evened_out(const Pairing& pairing) const {
    const Gap& gap = pairing.rounds.back();
    if (does_clip(gap.ranks()) || does_clip(gap.alone())) return false;
    return std::ranges::all_of(gap.weights, [&](const Gap::Weight& each) {
      return gap.fit(each, scale_) != Gap::kDiffers ||
             (each.factor() > 0 && gap.fit(each, each.factor()) != Gap::kDiffers &&
              is_unmoved_by(each.update.ratio(), each.factor()));
    });
  }

  const Trial& trial_;
  const ScriptTerms& terms_;
  References references_;
  double scale_;
  std::list<Pairing> pairings_;
};

Inquiry inquire_matching(const Trial& trial) {
  const History& history = history_of(trial);
  if (auto lack = lack_of_training(history)) {
    if (lack->state != Outcome::kUnknown) return {*std::move(lack)};
    throw Unjudged{"rankcheck recognised no step", "use a torch.optim optimizer"};
  }
  const Learnt& learnt = Learnt::in(trial.scope);
  if (learnt.matched_layouts.contains(history.c.nodes > 1) ||
      history.c.world > learnt.mismatched_on)
    return {Outcome::skipped()};
  if (!can_run_alone(trial.scope)) {
    throw Unjudged{"the command always starts several ranks",
                   "give the arguments with which it starts one with --one-process-with"};
  }
  Matching matching(trial);
  Outcome outcome = matching.judge();
  if (outcome.state == Outcome::kWarns && learnt.has_matched) outcome = Outcome::holds();
  return {std::move(outcome), std::nullopt,
          matching.share() > 1 - kSlight * 10
              ? ""
              : fmt::format("the gradient of {:.0f}% of the weights, which were not found in the "
                            "ranks' shards or are each rank's own",
                            100 * (1 - matching.share()))};
}

// Its probes are spent on the first case, and on the first with several nodes.
void learn_of_matching(const Trial& trial, const Outcome& outcome, Learnt& learnt) {
  if (outcome.state == Outcome::kBroken) {
    learnt.mismatched_on = trial.c.world;
  } else if (outcome.state == Outcome::kHolds || outcome.state == Outcome::kWarns) {
    learnt.matched_layouts.insert(trial.c.as<ScriptCase>().nodes > 1);
    learnt.has_matched = true;
  } else if (!outcome.reason.empty() && std::ranges::any_of(trial.jobs, &Job::is_aside)) {
    learnt.matched_layouts = {false, true};
  }
}

}  // namespace

ScriptProperty matches_one_process() {
  ScriptProperty property = inquiring<catching<inquire_matching>>(
      {"matches-one-process",
       "The ranks together give the optimizer the gradient, after any clipping, that one process "
       "would give it from the same weights and samples."},
      [](History& history) {
        history.keep<Courses>();
        history.keep<Measures>();
      });
  property.learn = learn_of_matching;
  return property;
}

}  // namespace rankcheck::properties::script
