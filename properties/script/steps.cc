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
    own = {calls, own.calls == calls ? own.repeat + 1 : 0};
    auto paired = std::ranges::find_if(open_, [&](const PairedStep& each) {
      return each.calls == calls && each.repeat == own.repeat && each.set == key;
    });
    if (paired == open_.end() && open_.size() >= kMaxOpenSteps && !step.is_last) {
      // With no collective between, a rank can run far ahead. Its first steps are the ones to keep.
      if (open_.front().set == key && open_.front().calls == calls) continue;
      close(open_.begin());
    }
    if (paired == open_.end()) paired = open_.insert(paired, {key, calls, own.repeat});
    const size_t members = set.members.size();
    paired->ranks[rank] = {std::move(set), bare};
    if (paired->ranks.size() == members) close(paired);
  }
}

}  // namespace rankcheck::properties::script
