#include <rankcheck/harness/ranks/local_ranks.h>
#include <rankcheck/harness/ranks/script_run.h>

namespace rankcheck::harness {
namespace {

// Enough for a pool of each default world size in both modes, and the larger ones beside them.
constexpr size_t kMaxIdleRanks = 200;

}  // namespace

LocalRanks::LocalRanks(Subject subject, double timeout, std::shared_ptr<SpareHosts> spares)
    : subject_(std::move(subject)),
      load_timeout_(20 + 10 * std::clamp(timeout, 0.0, 1e6)),
      spares_(std::move(spares)) {
  for (const int64_t seed : subject_.hash_seeds) host(seed);
}

int64_t LocalRanks::world_limit(Mode mode) const {
  return mode == Mode::kReal ? kMaxRealWorld : subject_.is_python ? 256 : 1024;
}

Host& LocalRanks::host(int64_t hash_seed) {
  if (!subject_.is_python) hash_seed = 1;
  auto& entry = hosts_[hash_seed];
  if (!entry) entry = std::make_unique<Host>(subject_, hash_seed, load_timeout_, spares_.get());
  return *entry;
}

std::unique_ptr<Pool> LocalRanks::start(const std::string& backend, const Ints& hash_seeds) {
  size_t idle = 0;
  pools_.remove_if([&](const Kept& kept) { return (idle += kept.pool->size()) > kMaxIdleRanks; });
  std::vector<Host*> hosts;
  for (const int64_t seed : hash_seeds) hosts.push_back(&host(seed));
  const std::filesystem::path folder = hosts_.begin()->second->scratch();
  try {
    return std::make_unique<Pool>(hosts, backend, folder);
  } catch (const HarnessError&) {
    pools_.clear();  // They may hold what was lacking.
    return std::make_unique<Pool>(hosts, backend, folder);
  }
}

Run LocalRanks::launch(const Job& job, Mode mode, const RunOptions& options) {
  std::vector<Host*> hosts;
  for (const int64_t seed : job.hash_seeds) hosts.push_back(&host(seed));
  while (true) {
    Json needs;
    Run run = run_script(hosts, job, mode, options, needs);
    if (needs.is_null()) return run;
    subject_.load.update(needs.at("load"));
    for (const auto& [seed, each] : hosts_) each->adapt(subject_.load);
  }
}

Run LocalRanks::run(const Job& job, Mode mode, const RunOptions& options) {
  if (job.launch) return launch(job, mode, options);
  const std::string name = !job.grouped ? "none" : mode == Mode::kSim ? "sim" : job.backend;
  const Ints seeds = job.hash_seeds.empty() ? Ints(job.tasks.size(), 1) : job.hash_seeds;
  const bool apart = job.apart || options.apart;
  const auto fits = [&](const Kept& kept) {
    return kept.backend == name && kept.hash_seeds == seeds && kept.apart == apart;
  };
  if (options.fresh) pools_.remove_if(fits);
  if (const auto found = std::ranges::find_if(pools_, fits); found != pools_.end()) {
    pools_.splice(pools_.begin(), pools_, found);
  } else {
    const auto before = Clock::now();
    pools_.push_front({name, seeds, apart, start(name, seeds)});
    starting_seconds_ += seconds_since(before);
  }
  Run run;
  try {
    run = pools_.front().pool->run(job, options);
  } catch (...) {
    pools_.pop_front();
    throw;
  }
  const Json needs = pools_.front().pool->needs();
  if (!pools_.front().pool->usable()) pools_.pop_front();
  if (needs.is_null()) return run;
  const auto before = Clock::now();
  if (needs.contains("load")) {
    pools_.clear();
    hosts_.clear();
    subject_.load.update(needs["load"]);
    for (const int64_t seed : subject_.hash_seeds) host(seed);
    description();
  } else {
    for (const int64_t seed : std::set(seeds.begin(), seeds.end()))
      host(seed).preload(needs.at("module"));
  }
  starting_seconds_ += seconds_since(before);
  return this->run(job, mode, options);
}

void LocalRanks::retire(size_t world) {
  pools_.remove_if(
      [&](const Kept& kept) { return kept.pool->size() == world && kept.backend != "sim"; });
}

}  // namespace rankcheck::harness
