#include <rankcheck/properties/script/shares.h>

namespace rankcheck::properties::script {

constexpr int64_t kPassesKept = 4;

Shares::Shares(History& history) : history_(history) {
  history.keep<Replicas>();
  history.keep<Passes>();
  history.on(this, &Shares::compare);
  history.on(this, &Shares::add_pass);
  history.on(this, &Shares::add_rows);
}

void Shares::compare(int /*rank*/, const PairedStep& paired) {
  for (auto a = paired.ranks.begin(); a != paired.ranks.end(); ++a) {
    for (auto b = std::next(a); b != paired.ranks.end(); ++b) {
      const auto& [set, ours] = a->second;
      const Settled& theirs = b->second.step;
      if (!ours.batch || !theirs.batch) continue;
      Batches& both = batches[{a->first, b->first}];
      both.differ |= ours.batch != theirs.batch;
      const std::string model = ours.where + (set.names.empty() ? "" : set.names[0]);
      both.vary |= both.first.try_emplace(model, ours.batch).first->second != ours.batch;
    }
  }
}

void Shares::add_pass(int rank, const TrainingPass& pass) {
  if (loader.empty()) loader = pass.start.where;
  repeating_.insert(rank);
  if (pass.number > kPassesKept) return;
  // A progress bar that only rank 0 shows starts the loader from another line of its own.
  Epoch& epoch = epochs[{false, pass.start.site, pass.number}];
  epoch.where = pass.start.where;
  epoch.steps = std::max(epoch.steps, pass.steps);
  epoch.samples[rank] = std::exchange((epoch.passes[rank] = pass).order, {});
}

// A rank that meets one of its rows again has begun another epoch.
void Shares::add_rows(int rank, const Rows& rows) {
  Epoch& epoch = epochs[{.is_of_rows = true}];
  Ints& own = epoch.samples[rank];
  std::set<int64_t> seen(own.begin(), own.end());
  const auto is_new = [&](int64_t row) { return seen.insert(row).second; };
  if (!std::ranges::all_of(rows.rows, is_new)) repeating_.insert(rank);
  if (repeating_.contains(rank)) return;
  own.insert(own.end(), rows.rows.begin(), rows.rows.end());
  epoch.steps = std::max(epoch.steps, history_.steps(rank) + 2);
}

}  // namespace rankcheck::properties::script
