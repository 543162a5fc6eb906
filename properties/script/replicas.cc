#include <rankcheck/properties/script/replicas.h>

namespace rankcheck::properties::script {
namespace {

// A weight that two ranks' sets both have.
struct Both {
  const ParameterSet& a;
  const ParameterSet& b;
  size_t in_a;
  size_t in_b;

  const std::string& name() const { return a.names[in_a]; }
  bool are_known(Digests ParameterSet::* part) const { return (a.*part)[in_a] && (b.*part)[in_b]; }
  bool differ(Digests ParameterSet::* part) const { return (a.*part)[in_a] != (b.*part)[in_b]; }
  bool are_known_to_differ(Digests ParameterSet::* part) const {
    return are_known(part) && differ(part);
  }
  bool has_changed() const {
    return are_known(&ParameterSet::before) &&
           (a.before[in_a] != a.values[in_a] || b.before[in_b] != b.values[in_b]);
  }
  // What one rank does to it after its optimizer's step shows in the next step, if there is one.
  bool has_parted() const {
    return differ(&ParameterSet::values) &&
           (!are_known(&ParameterSet::stepped) || differ(&ParameterSet::stepped));
  }
};

std::vector<Both> in_both(const ParameterSet& a, const ParameterSet& b) {
  std::map<std::string_view, size_t> positions;
  const bool are_alike = a.names == b.names;
  for (size_t index = 0; !are_alike && index < b.names.size(); ++index)
    positions.emplace(b.names[index], index);
  std::vector<Both> all;
  for (size_t index = 0; index < a.names.size(); ++index) {
    const auto other = positions.find(a.names[index]);
    if (are_alike || other != positions.end())
      all.push_back({a, b, index, are_alike ? index : other->second});
  }
  return all;
}

Drift drift_of(const Both& weight, const std::vector<Both>& replicas, const Settled& a,
               const Settled& b, RankPair ranks) {
  const auto any_differ = [&](Digests ParameterSet::* part) {
    return std::ranges::any_of(replicas,
                               [&](const Both& each) { return each.are_known_to_differ(part); });
  };
  Drift::Cause cause = a.settings != b.settings ? Drift::kSettings : Drift::kState;
  if (a.is_taken != b.is_taken || (a.is_last && a.number != b.number)) {
    cause = Drift::kUnstepped;
  } else if (any_differ(&ParameterSet::before)) {
    cause = Drift::kWeights;
  } else if (!weight.a.is_synced || !weight.b.is_synced) {
    cause = Drift::kUnreduced;
  } else if (any_differ(&ParameterSet::gradients)) {
    cause = Drift::kGradients;
  } else if (!weight.are_known(&ParameterSet::gradients)) {
    cause = Drift::kUnknown;
  }
  return {cause,
          weight.name(),
          ranks,
          {a.number, b.number},
          a.number >= b.number ? a.where : b.where,
          {a.settings, b.settings}};
}

}  // namespace

Replicas::Replicas(History& history) : history_(history) {
  history.keep<Courses>();
  history.keep<StepPairs>();
  history.on(this, &Replicas::compare);
  history.on(this, &Replicas::end);
}

void Replicas::compare(int /*rank*/, const PairedStep& paired) {
  const bool is_promised = paired.first().set.sort != ParameterSet::kOther ||
                           history_.terms.replicas == ScriptTerms::kAll;
  for (auto a = paired.ranks.begin(); a != paired.ranks.end(); ++a) {
    for (auto b = std::next(a); b != paired.ranks.end(); ++b) {
      const Settled& ours = a->second.step;
      const Settled& theirs = b->second.step;
      if (!ours.is_taken && !theirs.is_taken) continue;
      // NaN has the same bits on every rank, and that is no agreement.
      // An event that makes only one of the two NaN has parted them, though.
      const int lost = (ours.not_finite.empty() ? 0 : 1) + (theirs.not_finite.empty() ? 0 : 1);
      if (lost > (history_.c.event == 0 ? 0 : 1)) {
        has_lost_steps = true;
        continue;
      }
      const RankPair ranks = {a->first, b->first};
      follow(partings_[{paired.set, ranks}],
             is_promised ? compare_promised(a->second, b->second, ranks)
                         : compare_others(a->second, b->second, ranks),
             ours);
    }
  }
}

std::optional<Drift> Replicas::compare_promised(const Part& a, const Part& b, RankPair ranks) {
  const std::vector<Both> weights = in_both(a.set, b.set);
  pairs[ranks].has_promised |= !weights.empty();
  for (const Both& weight : weights) replicated.insert(weight.name());
  const auto parted = std::ranges::find_if(weights, &Both::has_parted);
  if (parted == weights.end()) return std::nullopt;
  return drift_of(*parted, weights, a.step, b.step, ranks);
}

bool Replicas::differ_in_work(const std::string& name, RankPair ranks) const {
  const auto gradient = [&](int64_t rank) {
    const auto& used = Courses::in(history_)[rank].used;
    const auto found = used.find(name);
    return found == used.end() ? Digest() : found->second.gradient;
  };
  return gradient(ranks[0]) != gradient(ranks[1]);
}

std::optional<Drift> Replicas::compare_others(const Part& a, const Part& b, RankPair ranks) {
  if (history_.terms.replicas == ScriptTerms::kWrapped) return std::nullopt;
  Pair& pair = pairs[ranks];
  const bool differs_in_data = a.step.batch != b.step.batch;
  pair.differs_in_data |= differs_in_data;
  pair.has_inputs |= !a.step.is_by_loss && !b.step.is_by_loss;
  std::vector<Both> weights;
  for (const Both& each : in_both(a.set, b.set)) {
    if (each.are_known(&ParameterSet::values) && each.are_known(&ParameterSet::before))
      weights.push_back(each);
  }
  // An optimizer that goes by signs may keep a small weight equal by chance, but only for a step.
  const bool are_all_equal = std::ranges::none_of(weights, &Both::has_parted);
  const auto& used = Courses::in(history_)[ranks[0]].used;
  std::vector<Both> bound;
  std::optional<size_t> parted;
  for (const Both& weight : weights) {
    const bool were_equal = !weight.differ(&ParameterSet::before);
    Twins& twins = pair.others.try_emplace(weight.name(), Twins{were_equal}).first->second;
    twins.has_changed |= weight.has_changed();
    if (twins.is_bound) bound.push_back(weight);
    if (weight.has_parted()) {
      if (a.step.is_last && twins.is_late) continue;
      twins.has_differed = true;
      twins.kept = twins.is_bound ? twins.kept : 0;
      const bool may_be_late = a.step.is_last && !history_.has_order;
      is_end_in_doubt |= twins.is_bound && may_be_late;
      if (twins.is_bound && !parted && !may_be_late) parted = bound.size() - 1;
      continue;
    }
    twins.is_late |= weight.are_known_to_differ(&ParameterSet::midway);
    if (!weight.has_changed()) continue;
    twins.has_met |= !were_equal && !weight.differ(&ParameterSet::values);
    if (were_equal && (differs_in_data || differ_in_work(weight.name(), ranks)))
      twins.is_bound |= ++twins.kept > 1 || are_all_equal;
    if (!twins.is_together()) continue;
    if (first_together == 0) first_together = a.step.number;
    const auto use = used.find(weight.name());
    if (use == used.end() || !use->second.is_gathered) replicated.insert(weight.name());
  }
  if (!parted) return std::nullopt;
  Drift found = drift_of(bound[*parted], bound, a.step, b.step, ranks);
  found.kept = pair.others.at(found.parameter).kept;
  return found;
}

void Replicas::follow(Parting& parting, std::optional<Drift> found, const Settled& step) {
  if (found && !parting.drift) {
    parting.drift = std::move(found);
    parting.may_be_meant = step.reductions < parting.least_reductions.value_or(1);
  } else if (!found && parting.drift && parting.may_be_meant && !step.is_last) {
    parting.drift.reset();
    parting.has_healed = parts_on_purpose = true;
  } else if (!found && !parting.drift) {
    parting.least_reductions =
        std::min(step.reductions, parting.least_reductions.value_or(INT64_MAX));
  }
}

void Replicas::end(int /*rank*/, const RunEnded& /*event*/) {
  const auto order = [](const Drift& each) { return std::pair(each.steps[0], each.ranks); };
  for (const auto& [key, parting] : partings_) {
    if (!parting.drift || (parting.may_be_meant && parting.has_healed)) continue;
    if (!drift || order(*parting.drift) < order(*drift)) drift = parting.drift;
  }
}

}  // namespace rankcheck::properties::script
