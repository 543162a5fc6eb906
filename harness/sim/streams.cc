#include <rankcheck/harness/sim/streams.h>

namespace rankcheck::harness {
namespace {

const char* connecting_rule(const Call& call) {
  return call.is_apart() ? "P5" : call.batch ? "P8" : "M5";
}

}  // namespace

void Streams::post(Call&& call) {
  Rank& rank = ranks_[call.rank];
  rank.unfinished.insert(call.id);
  rank.unmade.push_back(std::move(call));
}

void Streams::finish(const Call& call) {
  ranks_[call.rank].unfinished.erase(call.id);
  ranks_[call.rank].running.erase(call.id);
}

void Streams::enqueue(Rank& rank, Call&& call, std::vector<Call>& started) {
  Communicator communicator{call.group_key(), {}};
  if (call.op == Op::kNewGroup) {
    if (!call.is_eager && !absent_.contains(communicator)) {
      auto& members = absent_[communicator];
      for (int64_t member = 0; member < call.size; ++member) members.insert(member);
    }
    started.push_back(std::move(call));
    return;
  }
  if (call.is_apart()) {
    communicator.second = {std::min(call.group_rank, call.root),
                           std::max(call.group_rank, call.root)};
    absent_.try_emplace(communicator, std::set{call.group_rank, call.root});
  }
  if (const auto absent = absent_.find(communicator); absent != absent_.end()) {
    absent->second.erase(call.group_rank);
    rank.awaited = &absent->second;
    rank.awaited_by = connecting_rule(call);
  }
  Use use{std::move(communicator), call.batch, !call.is_pair()};
  rank.queued.push_back({std::move(call), std::move(use)});
}

// False if the rank made none.
bool Streams::make_calls(Rank& rank, std::vector<Call>& started) {
  const size_t before = rank.unmade.size();
  const auto is_unfinished = [&](int64_t id) { return rank.unfinished.contains(id); };
  while (!rank.unmade.empty() && (rank.awaited == nullptr || rank.awaited->empty()) &&
         std::ranges::none_of(rank.unmade.front().after, is_unfinished)) {
    Call& call = rank.unmade.front();
    if (call.backend == Backend::kNccl) {
      enqueue(rank, std::move(call), started);
    } else {
      started.push_back(std::move(call));
    }
    rank.unmade.pop_front();
  }
  return rank.unmade.size() < before;
}

// Collectives on different groups must come in one order on all ranks. That holds exactly if they
// can all be run one at a time on each rank.
const char* Streams::obstacle(const Rank& rank, std::list<Queued>::const_iterator queued) const {
  const Use& own = queued->use;
  const auto behind = [&](const Use& other) -> const char* {
    // The host makes a split, so it need only keep its place among its group's collectives.
    if (queued->call.op == Op::kSplit)
      return other.communicator == own.communicator && other.is_collective ? "M1" : nullptr;
    if (other.communicator != own.communicator)
      return own.is_collective && other.is_collective ? "M10" : nullptr;
    if (own.batch && own.batch == other.batch) return nullptr;
    if (own.is_collective && other.is_collective) return "M1";
    return own.communicator.second.empty() ? "P6" : "P5";
  };
  for (const auto& [id, use] : rank.running) {
    if (const char* rule = behind(use)) return rule;
  }
  for (auto earlier = rank.queued.begin(); earlier != queued; ++earlier) {
    if (const char* rule = behind(earlier->use)) return rule;
  }
  const auto absent = absent_.find(own.communicator);
  return absent == absent_.end() || absent->second.empty() ? nullptr
                                                           : connecting_rule(queued->call);
}

std::vector<Call> Streams::start() {
  std::vector<Call> started;
  started.reserve(
      std::ranges::count_if(ranks_, [](const Rank& rank) { return !rank.unmade.empty(); }));
  for (bool moved = true; std::exchange(moved, false);) {
    for (Rank& rank : ranks_) moved = make_calls(rank, started) || moved;
  }
  for (Rank& rank : ranks_) {
    for (auto queued = rank.queued.begin(); queued != rank.queued.end();) {
      queued->rule = obstacle(rank, queued);
      if (queued->rule != nullptr) {
        ++queued;
        continue;
      }
      rank.running.emplace(queued->call.id, std::move(queued->use));
      started.push_back(std::move(queued->call));
      queued = rank.queued.erase(queued);
    }
  }
  return started;
}

std::vector<Streams::Held> Streams::held() const {
  std::vector<Held> all;
  for (const Rank& rank : ranks_) {
    for (const Queued& queued : rank.queued) all.push_back({&queued.call, queued.rule});
    const bool is_connecting = rank.awaited != nullptr && !rank.awaited->empty();
    for (const Call& call : rank.unmade)
      all.push_back({&call, is_connecting ? rank.awaited_by : nullptr});
  }
  return all;
}

}  // namespace rankcheck::harness
