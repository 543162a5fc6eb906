#include <rankcheck/harness/containment/files.h>
#include <rankcheck/properties/script/checkpoints.h>

namespace rankcheck::properties::script {
namespace {

constexpr size_t kMostNoted = 256;
// A file's time may lag behind the clock by a tick.
constexpr int64_t kTickNanoseconds = 10'000'000;

}  // namespace

Checkpoints::Checkpoints(History& history) : read(history.c.world), ranks_(history.c.world) {
  history.on(this, &Checkpoints::note_save);
  history.on(this, &Checkpoints::note_step);
  history.on(this, &Checkpoints::note_file);
  history.on<TrainingBegun>([this](int rank, const TrainingBegun& begun) {
    ++ranks_[rank].trainings;
    ranks_[rank].trained_pass = ranks_[rank].pass;
    saves.since = std::min(saves.since, begun.time - kTickNanoseconds);
  });
  history.on<BatchFetched>(
      [this](int rank, const BatchFetched& batch) { ranks_[rank].pass = batch.pass; });
  history.on<Resumed>([this](int rank, const Resumed& file) {
    if (read[rank].size() < kMostNoted || file.round) read[rank].push_back(file);
  });
  history.on<StateLoaded>([this](int rank, const StateLoaded& load) {
    empty_loads.erase({rank, load.model});
    if (!(load.extra + load.lacking).empty() && empty_loads.size() < kMostNoted)
      empty_loads[{rank, load.model}] = load;
  });
}

void Checkpoints::note_save(int rank, const Saved& saved) {
  if (ranks_[rank].trainings > 1 || saved.round == 0) return;
  if (saves.by_round.size() == kMostNoted && saved.round > saves.by_round.rbegin()->first)
    saves.by_round.erase(std::prev(saves.by_round.end()));
  Save& save = saves.by_round[saved.round];
  if (save.where.empty() || (saved.is_sure && !save.is_sure)) save.where = saved.where;
  save.is_sure |= saved.is_sure;
  save.samples.insert(saved.samples.begin(), saved.samples.end());
  saves.least_size = std::min(saves.least_size, saved.size / 2);
}

void Checkpoints::note_step(int rank, const Settled& step) {
  Rank& own = ranks_[rank];
  if (own.trainings > 1) return;
  rounds = std::max(rounds, step.rounds);
  if (step.is_last) return;
  own.removed.clear();
  if (step.is_taken && !first_update) first_update = step.rounds;
  if (rank == 0 && settings.size() < kMostNoted) settings.push_back(step.settings);
  if (std::exchange(own.trained_pass, own.pass) != own.pass && epoch_ends.size() < kMostNoted)
    epoch_ends.insert(step.rounds);
}

void Checkpoints::note_file(int rank, const FileUsed& used) {
  Rank& own = ranks_[rank];
  const Use use = used.point.use;
  if (use == Use::kRemove && own.removed.size() < kMostNoted) own.removed.insert(used.path);
  // A rename is told as these two.
  const std::string target = std::exchange(own.replaced, use == Use::kReplace ? used.path : "");
  if (use == Use::kRemove && used.path.starts_with("$TMPDIR/") && !target.empty() &&
      !target.starts_with("$TMPDIR/") && moved_from_tmp.size() < kMostNoted)
    moved_from_tmp.insert(target);
  if (own.trainings == 0 && (use == Use::kList || (use <= Use::kRead && !used.found)) &&
      !used.path.starts_with("/usr/") && sought_.size() < 16 * kMostNoted)
    sought_.insert(used.path);
}

bool Checkpoints::has_read_save() const {
  return std::ranges::any_of(read, [](const std::vector<Resumed>& files) {
    return std::ranges::any_of(files,
                               [](const Resumed& file) { return file.round || file.may_be_save; });
  });
}

bool Checkpoints::has_read_any() const {
  return !std::ranges::all_of(read, &std::vector<Resumed>::empty);
}

bool Checkpoints::misses_what_was_removed(const Checkpoints& earlier) const {
  const auto was_sought = [&](const std::string& removed) {
    return sought_.contains(removed.substr(0, removed.rfind('/'))) ||
           std::ranges::any_of(
               sought_, [&](const std::string& path) { return harness::is_inside(path, removed); });
  };
  return std::ranges::any_of(earlier.ranks_, [&](const Rank& rank) {
    return std::ranges::any_of(rank.removed, was_sought);
  });
}

}  // namespace rankcheck::properties::script
