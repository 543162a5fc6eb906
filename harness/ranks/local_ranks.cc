#include <rankcheck/harness/ranks/local_ranks.h>

#include <ranges>
#include <thread>

namespace rankcheck::harness {
namespace {

// Enough for a pool of each default world size in both modes, and the larger ones beside them.
constexpr size_t kMaxIdleRanks = 200;

}  // namespace

LocalRanks::LocalRanks(Subject subject, double timeout, std::shared_ptr<SpareHosts> spares)
    : subject_(std::move(subject)),
      load_timeout_(load_timeout_for(timeout)),
      spares_(std::move(spares)),
      containment_(subject_.access ? std::make_unique<Containment>(*subject_.access) : nullptr) {
  // The first case needs two hosts at most, and may be the last. More would slow their imports.
  start_hosts(std::max(2U, std::thread::hardware_concurrency()));
}

void LocalRanks::start_hosts(size_t most) {
  for (const int64_t seed : subject_.hash_seeds | std::views::take(most)) host(seed);
}

int64_t LocalRanks::world_limit(Mode mode) const {
  return mode == Mode::kReal ? kMaxRealWorld : subject_.is_python ? 256 : 1024;
}

Host& LocalRanks::host(int64_t hash_seed) {
  if (!subject_.is_python) hash_seed = 1;
  auto& entry = hosts_[hash_seed];
  if (!entry)
    entry = std::make_unique<Host>(subject_, hash_seed, load_timeout_, spares_.get(),
                                   containment_.get());
  return *entry;
}

LocalRanks::Sort::Sort(const Job& job, Mode mode, const RunOptions& options)
    : backend(!job.grouped         ? "none"
              : mode == Mode::kSim ? "sim"
                                   : job.backend),
      hash_seeds(job.hash_seeds.empty() ? Ints(job.tasks.size(), 1) : job.hash_seeds),
      apart(job.apart || options.apart) {}

std::unique_ptr<Pool> LocalRanks::make_pool(const Sort& sort) {
  size_t idle = 0;
  pools_.remove_if([&](const Kept& kept) { return (idle += kept.pool->size()) > kMaxIdleRanks; });
  if (sort.hash_seeds.size() > hosts_.size()) start_hosts(subject_.hash_seeds.size());
  std::vector<Host*> hosts;
  for (const int64_t seed : sort.hash_seeds) hosts.push_back(&host(seed));
  const std::filesystem::path folder = containment_
                                           ? std::filesystem::path(containment_->shared_folder())
                                           : hosts_.begin()->second->scratch();
  try {
    return std::make_unique<Pool>(hosts, sort.backend, folder);
  } catch (const HarnessError&) {
    pools_.clear();  // They may hold what was lacking.
    return std::make_unique<Pool>(hosts, sort.backend, folder);
  }
}

// One that was kept, if there is one.
LocalRanks::Kept LocalRanks::take_pool(const Sort& sort, int64_t copy) {
  const auto found = std::ranges::find_if(
      pools_, [&](const Kept& kept) { return kept.sort == sort && kept.copy == copy; });
  Kept taken{sort, copy};
  if (found != pools_.end()) {
    taken.pool = std::move(found->pool);
    pools_.erase(found);
    return taken;
  }
  const auto before = Clock::now();
  taken.pool = make_pool(sort);
  starting_seconds_ += seconds_since(before);
  return taken;
}

void LocalRanks::provide(const Json& needs, const Sort& sort) {
  const auto before = Clock::now();
  if (needs.contains("load")) {
    pools_.clear();
    subject_.load.update(needs["load"]);
    hosts_.clear();
    start_hosts(subject_.hash_seeds.size());
    description();
  } else if (needs.contains("module")) {
    for (const int64_t seed : std::set(sort.hash_seeds.begin(), sort.hash_seeds.end()))
      host(seed).preload(needs.at("module"));
  }
  starting_seconds_ += seconds_since(before);
}

Run LocalRanks::run(const Job& job, Mode mode, const RunOptions& options) {
  wait();
  const Sort sort(job, mode, options);
  if (options.fresh) pools_.remove_if([&](const Kept& kept) { return kept.sort == sort; });
  while (true) {
    Kept kept = take_pool(sort, 0);
    Run run = run_job(*kept.pool, job, options);
    const Json needs = kept.pool->needs;
    if (needs.is_null()) {
      if (kept.pool->usable) pools_.push_front(std::move(kept));
      return run;
    }
    kept.pool.reset();
    provide(needs, sort);
    if (needs.contains("load") && options.on_reload) options.on_reload();
  }
}

void LocalRanks::start(const std::vector<Ahead>& jobs, const RunOptions& options) {
  wait();
  std::vector<Queue> queues;
  for (const Ahead& each : jobs) {
    const Sort sort(*each.job, Mode::kSim, options);
    const auto found = std::ranges::find_if(
        busy_, [&](const Kept& kept) { return kept.sort == sort && kept.copy == each.copy; });
    const auto index = std::distance(busy_.begin(), found);
    if (found == busy_.end()) {
      busy_.push_back(take_pool(sort, each.copy));
      queues.push_back({busy_.back().pool.get()});
    }
    queues[index].jobs.push_back(each.job);
    queues[index].runs.push_back(each.run);
  }
  background_.emplace(std::move(queues), options);
}

void LocalRanks::wait() {
  try {
    if (background_) background_->wait();
  } catch (...) {
    background_.reset();
    busy_.clear();
    throw;
  }
  background_.reset();
  busy_.remove_if([](const Kept& kept) { return !kept.pool->usable || kept.pool->announced > 0; });
  pools_.splice(pools_.begin(), busy_);
}

Names LocalRanks::side_effects() { return containment_ ? containment_->side_effects() : Names(); }

void LocalRanks::renew() {
  wait();
  pools_.clear();
}

void LocalRanks::retire(size_t world) {
  wait();
  pools_.remove_if(
      [&](const Kept& kept) { return kept.pool->size() == world && kept.sort.backend != "sim"; });
}

}  // namespace rankcheck::harness
