#include <fmt/format.h>
#include <rankcheck/harness/ranks/launched/launched_ranks.h>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxPools = 6;
// Each rank bounds its own waits. This is beyond them all, for a rank that lives but is stuck.
constexpr double kSlackSeconds = 180;
constexpr double kLeaderLookSeconds = 0.2;

}  // namespace

LaunchedRanks::LaunchedRanks(Cluster& cluster, const Kind& kind, Subject subject, double timeout)
    : cluster_(cluster),
      kind_(kind),
      local_(std::move(subject), timeout),
      launched_({{"world", world()}}) {}

LaunchedRanks::~LaunchedRanks() {
  for (int rank = 1; rank < cluster_.world(); ++rank)
    cluster_.relay_.send(rank, {{"type", "done"}});
}

const Json& LaunchedRanks::description() {
  const Json& description = local_.description();
  if (!own_) load_everywhere();
  return description;
}

void LaunchedRanks::load_everywhere() {
  const Subject& subject = local_.subject();
  const ClusterOptions& options = cluster_.options_;
  const bool on_cpu = options.device == "cpu";
  if (kind_.brings_backend && !options.backend.empty()) {
    throw UsageError("--backend cannot be given where the subject is itself the backend");
  }
  if (!on_cpu && !local_.description().value("any_device", false)) {
    throw UsageError(
        fmt::format("--device {} is for Python subjects that are given tensors, and "
                    "cannot be used with {} {}",
                    options.device, kind_.name, subject.name));
  }
  if (!kind_.brings_backend) {
    backend_ = !options.backend.empty() ? options.backend : on_cpu ? "gloo" : "nccl";
    if (backend_ != "gloo" && !subject.is_python) {
      throw UsageError(fmt::format("--backend {} is for Python subjects; {} runs on gloo", backend_,
                                   subject.name));
    }
  }

  const std::string identity = cluster_.identity(kind_, subject);
  own_.emplace(cluster_.launcher_, local_, identity, [this] { return is_called_off(); });
  const auto replies = order(std::vector(world(), Json{{"type", "load"}, {"identity", identity}}),
                             12 * options.timeout);
  std::set<std::string> hosts;
  for (size_t rank = 0; rank < world(); ++rank) {
    hosts.insert(replies[rank].at("host").get<std::string>());
    if (replies[rank].at("takes") == replies[0].at("takes")) continue;
    throw UsageError(
        fmt::format("{} takes other arguments on rank {} than on rank 0; the hosts "
                    "must have the same code",
                    subject.name, rank));
  }
  cluster_.relay_.sync();
  if (cluster_.relay_.prefix().empty()) throw HarnessError("the launcher's store does not answer");
  launched_ = {{"world", world()},
               {"hosts", hosts.size()},
               {"backend", backend_.empty() ? subject.name : backend_},
               {"device", options.device}};
}

int64_t LaunchedRanks::prepare(const Job& job, bool fresh) {
  const std::string backend = !job.grouped ? "none" : backend_.empty() ? job.backend : backend_;
  const Ints seeds = job.hash_seeds.empty() ? Ints(job.tasks.size(), 1) : job.hash_seeds;
  const auto fits = [&](const Kept& kept) {
    return kept.backend == backend && kept.hash_seeds == seeds;
  };
  if (fresh) drop_if(fits);
  if (const auto found = std::ranges::find_if(pools_, fits); found != pools_.end()) {
    std::rotate(found, found + 1, pools_.end());
    return pools_.back().pool;
  }
  if (pools_.size() >= kMaxPools) {
    drop_if([oldest = pools_[0].pool](const Kept& kept) { return kept.pool == oldest; });
  }
  const int64_t pool = ++cluster_.last_number_;
  std::vector<Json> orders;
  for (const int64_t seed : seeds) {
    orders.push_back({{"type", "start"},
                      {"pool", pool},
                      {"world", seeds.size()},
                      {"backend", backend},
                      {"device", cluster_.options_.device},
                      {"hash_seed", seed},
                      {"prefix", fmt::format("{}/pool/{}", cluster_.relay_.prefix(), pool)}});
  }
  order(std::move(orders), 12 * cluster_.options_.timeout);
  pools_.push_back({pool, backend, seeds});
  return pool;
}

Run LaunchedRanks::run(const Job& job, Mode mode, const RunOptions& options) {
  if (mode == Mode::kSim || job.tasks.size() > world()) return local_.run(job, mode, options);
  const auto before = Clock::now();
  const int64_t pool = prepare(job, options.fresh);
  starting_seconds_ += seconds_since(before);
  std::vector<Json> orders;
  for (const Json& task : job.tasks) {
    orders.push_back({{"type", "run"},
                      {"pool", pool},
                      {"seed", job.rng_seed + std::ssize(orders)},
                      {"timeout", options.timeout},
                      {"trace", options.trace},
                      {"task", task}});
  }
  std::set<Ending> stop_at;
  if (job.grouped) stop_at.insert(Ending::kCrashed);
  if (job.grouped && !job.may_raise) stop_at.insert(Ending::kRaised);

  Run run{.timeout = options.timeout};
  bool usable = true;
  for (Json& reply : order(std::move(orders), options.timeout, stop_at)) {
    usable = usable && reply.at("usable").get<bool>();
    run.blind.merge(reply.at("blind").get<decltype(run.blind)>());
    run.ranks.push_back(read_record(std::move(reply)));
  }
  // The others raise when a rank dies.
  for (const Ending ending : {Ending::kCrashed, Ending::kRaised}) {
    const auto found = std::ranges::find(run.ranks, ending, &RankRecord::ending);
    if (!run.culprit && found != run.ranks.end()) run.culprit = found - run.ranks.begin();
  }
  if (!usable) drop_if([&](const Kept& kept) { return kept.pool == pool; });
  return run;
}

void LaunchedRanks::retire(size_t world) {
  local_.retire(world);
  drop_if([&](const Kept& kept) { return kept.hash_seeds.size() == world; });
}

void LaunchedRanks::drop_if(const std::function<bool(const Kept&)>& is_unwanted) {
  std::erase_if(pools_, [&](const Kept& kept) {
    if (!is_unwanted(kept)) return false;
    for (int rank = 1; rank < std::ssize(kept.hash_seeds); ++rank) {
      cluster_.relay_.send(rank, {{"type", "drop"}, {"pool", kept.pool}});
    }
    own_->drop(kept.pool);
    return true;
  });
}

// Gives rank r orders[r], and returns all their replies.
std::vector<Json> LaunchedRanks::order(std::vector<Json> orders, double seconds,
                                       std::set<Ending> stop_at) {
  round_ = {.number = ++cluster_.last_number_,
            .replies = std::vector<Json>(orders.size()),
            .stop_at = std::move(stop_at),
            .error = cluster_.departure_};
  if (!is_called_off()) {
    for (Json& each : orders) each["number"] = round_.number;
    for (int rank = 1; rank < std::ssize(orders); ++rank) cluster_.relay_.send(rank, orders[rank]);
    take(0, own_->obey(orders[0]));
  }
  for (const auto deadline = after(seconds + kSlackSeconds); round_.error.is_null();) {
    const auto awaited = std::ranges::find_if(round_.replies, &Json::is_null);
    if (awaited == round_.replies.end()) return std::move(round_.replies);
    if (is_interrupted()) throw Interrupted();
    if (Clock::now() > deadline) {
      throw HarnessError(fmt::format("rank {} does not answer", awaited - round_.replies.begin()));
    }
    if (auto received = cluster_.relay_.receive(after(kLeaderLookSeconds))) {
      take(received->from, std::move(received->message));
    }
  }
  const std::string message = round_.error.at("message");
  if (round_.error.value("usage", false)) throw UsageError(message);
  throw HarnessError(message);
}

void LaunchedRanks::take(int from, Json message) {
  // What answers no order is a rank's last word.
  const bool is_last = !message.contains("number");
  if (!is_last && message["number"] != round_.number) return;
  if (message.at("type") != "reply") {
    if (is_last && cluster_.departure_.is_null()) cluster_.departure_ = message;
    if (round_.error.is_null()) round_.error = std::move(message);
    return;
  }
  const bool stops = round_.stop_at.contains(message.value("ending", Ending::kReturned));
  round_.replies.at(from) = std::move(message);
  if (!stops || std::exchange(round_.stopped, true)) return;
  for (int rank = 1; rank < std::ssize(round_.replies); ++rank) {
    if (round_.replies[rank].is_null()) cluster_.relay_.send(rank, {{"type", "stop"}});
  }
}

bool LaunchedRanks::is_called_off() {
  while (auto received = cluster_.relay_.receive(Clock::now())) {
    take(received->from, std::move(received->message));
  }
  return round_.stopped || !round_.error.is_null();
}

}  // namespace rankcheck::harness
