#include <rankcheck/properties/script/steps.h>

namespace rankcheck::properties::script {

constexpr size_t kMaxOpenSteps = 128;

StepPairs::StepPairs(History& history) : history_(history) {
  history.on(this, &StepPairs::hear);
  history.on<RunEnded>([this](int, const RunEnded&) {
    for (const PairedStep& paired : open_) history_.tell(0, paired);
  });
}

StepPairs::Latest StepPairs::latest(const std::string& model_key, int64_t rank) const {
  const auto found = of_models_.find({model_key, rank});
  return found == of_models_.end() ? Latest() : found->second;
}

void StepPairs::hear(int rank, const Step& step) {
  for (const ParameterSet& set : step.sets) {
    const std::string key = set.model_key() + (set.names.empty() ? "" : set.names[0]);
    Latest& own = of_sets_[{key, rank}];
    own = {set.calls, own.calls == set.calls ? own.repeat + 1 : 0, step.number, step.where};
    of_models_[{set.model_key(), rank}] = own;
    auto paired = std::ranges::find_if(open_, [&](const PairedStep& each) {
      return each.calls == set.calls && each.repeat == own.repeat && each.set == key;
    });
    if (paired == open_.end() && open_.size() >= kMaxOpenSteps) {
      // With no collective between, a rank can run far ahead. Its first steps are the ones to keep.
      if (open_.front().set == key && open_.front().calls == set.calls) continue;
      history_.tell(0, open_.front());
      open_.pop_front();
    }
    if (paired == open_.end()) paired = open_.insert(paired, {key, set.calls, own.repeat});
    paired->ranks[rank] = {set,
                           {step.number, step.optimizer, step.where, step.settings, step.batch}};
    if (paired->ranks.size() < set.members.size()) continue;
    history_.tell(0, *paired);
    open_.erase(paired);
  }
}

}  // namespace rankcheck::properties::script
