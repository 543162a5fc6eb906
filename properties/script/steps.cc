#include <rankcheck/properties/script/steps.h>

namespace rankcheck::properties::script {

constexpr size_t kMaxOpenSteps = 128;

StepPairs::StepPairs(History& history) : history_(history) {
  history.on(this, &StepPairs::hear);
  history.on<RunEnded>([this](int, const RunEnded&) {
    for (const PairedStep& paired : open_) history_.tell(0, paired);
  });
}

// A rank's steps come in their order, so earlier ones of the same set can gain no more ranks.
void StepPairs::close(std::list<PairedStep>::iterator paired) {
  const std::string set = paired->set;
  for (auto each = open_.begin(), end = std::next(paired); each != end;) {
    if (each->set == set) history_.tell(0, *each);
    each = each->set == set ? open_.erase(each) : std::next(each);
  }
}

void StepPairs::hear(int rank, const Settled& step) {
  Settled bare = step;
  for (ParameterSet& set : std::exchange(bare.sets, {})) {
    const std::string key = set.model_key();
    const int64_t calls = step.is_last ? INT64_MAX : set.calls;
    Latest& own = latest_[{key, rank}];
    const int64_t repeat = own.calls == calls ? own.repeat : 0;
    own = {calls, repeat + (step.is_taken ? 1 : 0)};
    auto paired = std::ranges::find_if(open_, [&](const PairedStep& each) {
      // All ranks may drop a step, of which only the one that had the overflow can tell.
      const Settled& other = each.first().step;
      const bool fits =
          step.is_last || other.is_taken == step.is_taken || other.passes == step.passes;
      return each.calls == calls && each.repeat == repeat && each.set == key && fits &&
             !each.ranks.contains(rank);
    });
    if (paired == open_.end() && open_.size() >= kMaxOpenSteps && !step.is_last) {
      // With no collective between, a rank can run far ahead. Its first steps are the ones to keep.
      if (open_.front().set == key && open_.front().calls == calls) continue;
      close(open_.begin());
    }
    if (paired == open_.end()) paired = open_.insert(paired, {key, calls, repeat});
    const size_t members = set.members.size();
    paired->ranks[rank] = {std::move(set), bare};
    if (paired->ranks.size() == members) close(paired);
  }
}

}  // namespace rankcheck::properties::script
