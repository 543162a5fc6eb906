#include <rankcheck/harness/launched/leader.h>
#include <rankcheck/harness/process/runner.h>

namespace rankcheck::harness {
namespace {

// Enough for a pool of each default world size on both groups, and the larger ones beside them.
constexpr size_t kMaxIdleRanks = 200;

}  // namespace

Runner::Runner(const Subject& subject, std::string driver, double timeout)
    : subject_(subject), driver_(std::move(driver)), load_timeout_(20 + 10 * timeout) {
  host(1);
}

int64_t Runner::world_limit() const {
  return std::holds_alternative<PythonSubject>(subject_.form) ? 256 : 1024;
}

Host& Runner::host(int64_t hash_seed) {
  if (!std::holds_alternative<PythonSubject>(subject_.form)) hash_seed = 1;
  auto& entry = hosts_[hash_seed];
  if (!entry) entry = std::make_unique<Host>(subject_, driver_, hash_seed, load_timeout_);
  return *entry;
}

std::unique_ptr<Pool> Runner::start(const std::string& group, const Ints& hash_seeds) {
  size_t idle = 0;
  pools_.remove_if([&](const Kept& kept) { return (idle += kept.pool->size()) > kMaxIdleRanks; });
  std::vector<Host*> hosts;
  for (const int64_t seed : hash_seeds) hosts.push_back(&host(seed));
  try {
    return std::make_unique<Pool>(hosts, group);
  } catch (const HarnessError&) {
    pools_.clear();  // They may hold what was lacking.
    return std::make_unique<Pool>(hosts, group);
  }
}

Run Runner::run(const Job& job, Group group, const RunOptions& options) {
  if (leader_ != nullptr && group != Group::kSim && job.tasks.size() <= leader_->world()) {
    const auto before = Clock::now();
    const int64_t pool = leader_->prepare(job, options.fresh);
    starting_seconds_ += seconds_since(before);
    return leader_->run(pool, job, options);
  }
  const std::string name = !job.grouped ? "none" : group == Group::kSim ? "sim" : job.backend;
  const Ints seeds = job.hash_seeds.empty() ? Ints(job.tasks.size(), 1) : job.hash_seeds;
  const auto fits = [&](const Kept& kept) {
    return kept.group == name && kept.hash_seeds == seeds;
  };
  if (options.fresh) pools_.remove_if(fits);
  if (const auto found = std::ranges::find_if(pools_, fits); found != pools_.end()) {
    pools_.splice(pools_.begin(), pools_, found);
  } else {
    const auto before = Clock::now();
    pools_.push_front({name, seeds, start(name, seeds)});
    starting_seconds_ += seconds_since(before);
  }
  try {
    Run run = pools_.front().pool->run(job, options);
    if (!pools_.front().pool->usable()) pools_.pop_front();
    return run;
  } catch (...) {
    pools_.pop_front();
    throw;
  }
}

void Runner::retire(Group group, size_t world) {
  if (leader_ != nullptr && group != Group::kSim) leader_->retire(world);
  pools_.remove_if([&](const Kept& kept) {
    return kept.pool->size() == world && (kept.group == "sim") == (group == Group::kSim);
  });
}

}  // namespace rankcheck::harness
