#include <fmt/format.h>
#include <rankcheck/harness/launched/leader.h>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxPools = 6;
// Each rank bounds its own waits. This is beyond them all, for a rank that lives but is stuck.
constexpr double kSlackSeconds = 180;
constexpr double kLeaderLookSeconds = 0.2;

}  // namespace

Leader::~Leader() {
  for (int rank = 1; rank < cluster_.world(); ++rank) cluster_.mail_.send(rank, {{"type", "done"}});
}

Json Leader::begin(const Kind& kind, const Subject& subject, Runner& runner) {
  const ClusterOptions& options = cluster_.options_;
  const bool on_cpu = options.device == "cpu";
  if (kind.is_backend() && !options.backend.empty()) {
    throw UsageError("--backend cannot be given where the subject is itself the backend");
  }
  if (!on_cpu && !runner.description().value("any_device", false)) {
    throw UsageError(
        fmt::format("--device {} is for Python subjects that are given tensors, and "
                    "cannot be used with {} {}",
                    options.device, kind.name(), subject.name));
  }
  if (!kind.is_backend()) {
    backend_ = !options.backend.empty() ? options.backend : on_cpu ? "gloo" : "nccl";
    if (backend_ != "gloo" && !std::holds_alternative<PythonSubject>(subject.form)) {
      throw UsageError(fmt::format("--backend {} is for Python subjects; {} runs on gloo", backend_,
                                   subject.name));
    }
  }

  const std::string identity = cluster_.identity(kind, subject);
  own_.emplace(cluster_.launcher_, runner, identity, [this] { return is_called_off(); });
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
  cluster_.mail_.sync();
  if (cluster_.mail_.prefix().empty()) throw HarnessError("the launcher's store does not answer");
  return {{"world", world()},
          {"hosts", hosts.size()},
          {"backend", backend_.empty() ? subject.name : backend_},
          {"device", options.device}};
}

int64_t Leader::prepare(const Job& job, bool fresh) {
  const std::string group = !job.grouped ? "none" : backend_.empty() ? job.backend : backend_;
  const Ints seeds = job.hash_seeds.empty() ? Ints(job.tasks.size(), 1) : job.hash_seeds;
  const auto fits = [&](const Kept& kept) {
    return kept.group == group && kept.hash_seeds == seeds;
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
                      {"group", group},
                      {"device", cluster_.options_.device},
                      {"hash_seed", seed},
                      {"prefix", fmt::format("{}/pool/{}", cluster_.mail_.prefix(), pool)}});
  }
  order(std::move(orders), 12 * cluster_.options_.timeout);
  pools_.push_back({pool, group, seeds});
  return pool;
}

Run Leader::run(int64_t pool, const Job& job, const RunOptions& options) {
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

void Leader::retire(size_t world) {
  drop_if([&](const Kept& kept) { return kept.hash_seeds.size() == world; });
}

void Leader::drop_if(const std::function<bool(const Kept&)>& is_unwanted) {
  std::erase_if(pools_, [&](const Kept& kept) {
    if (!is_unwanted(kept)) return false;
    for (int rank = 1; rank < std::ssize(kept.hash_seeds); ++rank) {
      cluster_.mail_.send(rank, {{"type", "drop"}, {"pool", kept.pool}});
    }
    own_->drop(kept.pool);
    return true;
  });
}

// Gives rank r orders[r], and returns all their replies.
std::vector<Json> Leader::order(std::vector<Json> orders, double seconds,
                                std::set<Ending> stop_at) {
  round_ = {.number = ++cluster_.last_number_,
            .replies = std::vector<Json>(orders.size()),
            .stop_at = std::move(stop_at),
            .error = cluster_.departure_};
  if (!is_called_off()) {
    for (Json& each : orders) each["number"] = round_.number;
    for (int rank = 1; rank < std::ssize(orders); ++rank) cluster_.mail_.send(rank, orders[rank]);
    take(0, own_->obey(orders[0]));
  }
  for (const auto deadline = after(seconds + kSlackSeconds); round_.error.is_null();) {
    const auto awaited = std::ranges::find_if(round_.replies, &Json::is_null);
    if (awaited == round_.replies.end()) return std::move(round_.replies);
    if (is_interrupted()) throw Interrupted();
    if (Clock::now() > deadline) {
      throw HarnessError(fmt::format("rank {} does not answer", awaited - round_.replies.begin()));
    }
    if (auto letter = cluster_.mail_.receive(after(kLeaderLookSeconds))) {
      take(letter->from, std::move(letter->message));
    }
  }
  const std::string message = round_.error.at("message");
  if (round_.error.value("usage", false)) throw UsageError(message);
  throw HarnessError(message);
}

void Leader::take(int from, Json message) {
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
    if (round_.replies[rank].is_null()) cluster_.mail_.send(rank, {{"type", "stop"}});
  }
}

bool Leader::is_called_off() {
  while (auto letter = cluster_.mail_.receive(Clock::now())) {
    take(letter->from, std::move(letter->message));
  }
  return round_.stopped || !round_.error.is_null();
}

}  // namespace rankcheck::harness
