#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/script/passes.h>

namespace rankcheck::properties::script {

template <typename Event>
void Passes::for_open_passes(void (*change)(Pass&, const Event&)) {
  history_.on<Event>([this, change](int rank, const Event& event) {
    for (auto& [key, loader] : ranks_[rank]) change(loader.now, event);
  });
}

Passes::Passes(History& history) : history_(history), ranks_(history.c.world) {
  history.on(this, &Passes::begin);
  for_open_passes<BatchFetched>([](Pass& pass, const BatchFetched& batch) {
    if (batch.pass == pass.start.pass) {
      if (pass.batches++ == 0) pass.first_batch = batch.digest;
      pass.order.insert(pass.order.end(), batch.order.begin(), batch.order.end());
      if (pass.state != Pass::kFed) pass.state = Pass::kFetched;
    } else if (pass.state == Pass::kUsed || (pass.state == Pass::kFetched && pass.batches == 1) ||
               (pass.state == Pass::kFed && pass.is_exhausted)) {
      // A lone batch that no model has had by now was only looked at, as by next(iter(loader)).
      // A whole pass with no step was an evaluation, even if that leaves gradients on.
      pass.state = Pass::kIdle;
    }
  });
  for_open_passes<PassExhausted>([](Pass& pass, const PassExhausted& exhausted) {
    if (exhausted.pass != pass.start.pass) return;
    pass.is_exhausted = true;
    if (pass.state == Pass::kUsed) pass.state = Pass::kIdle;
  });
  for_open_passes<Forward>([](Pass& pass, const Forward& forward) {
    if (pass.state == Pass::kFetched || pass.state == Pass::kUsed)
      pass.state = forward.learns ? Pass::kFed : Pass::kUsed;
  });
  for_open_passes<Step>([](Pass& pass, const Step& step) {
    if (pass.state != Pass::kFed) return;
    pass.optimizer = pass.optimizer.value_or(step.optimizer);
    pass.state = Pass::kIdle;
  });
  history.on<RunEnded>([this](int, const RunEnded&) {
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) close_all(rank);
  });
  // A command's next process starts with its first epoch again.
  history.on<GroupMade>([this](int rank, const GroupMade&) {
    if (joined_.insert(rank).second) return;
    close_all(rank);
    ranks_[rank].clear();
  });
}

void Passes::close_all(int rank) {
  for (auto& [key, loader] : ranks_[rank]) close(rank, key, loader);
}

// A script may make its loader anew for each epoch, so one is known by its line and its size.
void Passes::begin(int rank, const PassBegun& start) {
  const std::string key = fmt::format("{} {}", start.where, start.size.value_or(-1));
  Loader& loader = ranks_[rank][key];
  close(rank, key, loader);
  loader.before = std::exchange(loader.now, {start, loader.now.number + 1});
}

void Passes::close(int rank, const std::string& key, Loader& loader) {
  const Pass& pass = loader.now;
  if (!pass.optimizer) return;
  history_.tell(rank, TrainingPass{key, ++loader.training_passes, pass.start, pass.order,
                                   pass.first_batch, *pass.optimizer, history_.steps(rank)});
}

std::string Passes::uneven() const {
  // By line alone, since each rank may have a data set of another size.
  std::map<std::pair<std::string, int64_t>, std::map<int64_t, const Pass*>> passes;
  for (int64_t rank = 0; rank < std::ssize(ranks_); ++rank) {
    for (const auto& [name, loader] : ranks_[rank]) {
      for (const Pass* pass : {&loader.before, &loader.now}) {
        if (pass->number > 0) passes[{pass->start.site, pass->number}][rank] = pass;
      }
    }
  }
  std::string words;
  for (const auto& [key, ranks] : passes) {
    Names counts;
    int64_t fewest = INT64_MAX;
    int64_t most = 0;
    for (const auto& [rank, pass] : ranks) {
      const std::optional<int64_t> length = pass->start.length;
      const bool is_known = pass->is_exhausted || length;
      const int64_t count = pass->is_exhausted ? pass->batches : length.value_or(pass->batches);
      if (is_known) fewest = std::min(fewest, count);
      most = std::max(most, count);
      counts.push_back(fmt::format("{}{} on rank {}", is_known ? "" : "at least ", count, rank));
    }
    const auto trains = [](const auto& each) { return each.second->optimizer.has_value(); };
    if (most > fewest && (words.empty() || std::ranges::any_of(ranks, trains))) {
      words = fmt::format("The loader at {} has different numbers of batches: {}.",
                          ranks.begin()->second->start.where, fmt::join(counts, ", "));
    }
  }
  return words;
}

}  // namespace rankcheck::properties::script
