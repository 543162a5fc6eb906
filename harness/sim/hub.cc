#include <fmt/format.h>
#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/harness/sim/hub.h>
#include <rankcheck/harness/sim/rules.h>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxRecordedCalls = 200;
// Past this, ranks that only poll are left to real processes and their time-out.
constexpr int kMaxIdlePolls = 2000;

Json carrying(const Array& values) {
  Json result = Json::object();
  if (values.defined()) result.emplace("bytes", Json::binary(values.bytes()));
  return result;
}

int64_t global_rank(const Call& call, int64_t group_rank) {
  return call.members.empty() ? group_rank : call.members[group_rank];
}

}  // namespace

Hub::Hub(Run& run, bool trace) : run_(run), trace_(trace), ranks_(run.ranks.size()) {}

void Hub::receive(int rank, const Json& message) {
  Member& member = ranks_[rank];
  member.awaited.reset();
  if (const auto awaited = message.find("id"); awaited != message.end()) {
    member.awaited = awaited->get<int64_t>();
    member.how = message.value("how", "wait");
  }
  if (const auto what = message.find("unmodelled"); what != message.end()) run_.unmodelled = *what;
  if (const auto race = message.find("race"); race != message.end() && !run_.mismatch) {
    run_.mismatch = {Mismatch::kRace,
                     fmt::format("a buffer was changed before the wait\non rank {}, while {} "
                                 "was still using it",
                                 rank, race->get<std::string>())};
  }
  run_.poisoned = run_.poisoned || message.contains("poisoned");
  const auto calls = message.find("calls");
  if (calls == message.end()) return;
  auto& records = run_.ranks[rank].calls;
  for (const Json& json : *calls) {
    Call call(json, rank, static_cast<int>(ranks_.size()));
    call.record = records.size();
    if (trace_ && records.size() < kMaxRecordedCalls) {
      records.push_back({call.text(), json.value("where", "")});
    }
    post(std::move(call));
  }
}

void Hub::post(Call call) {
  if (std::string what = unmodelled(call); !what.empty()) {
    run_.unmodelled = std::move(what);
  } else if (const std::string rule = refusal(call); !rule.empty()) {
    run_.refusal = rule;
    complete(call, {{"error", fmt::format("{}: {}", call.text(), rule)}});
  } else {
    Queues& queues = groups_[{call.group, call.members}];
    queues.collectives.resize(call.size);
    if (call.op == Op::kSend || call.op == Op::kRecv) {
      (call.op == Op::kSend ? queues.sends : queues.receives).push_back(std::move(call));
    } else {
      queues.collectives[call.group_rank].push_back(std::move(call));
    }
  }
}

void Hub::complete(const Call& call, Json result) {
  auto& records = run_.ranks[call.rank].calls;
  if (call.record < records.size()) records[call.record].met = true;
  Member& member = ranks_[call.rank];
  result.emplace("id", call.id);
  member.results.push_back(std::move(result));
  member.ready = member.ready || member.awaited == call.id;
}

void Hub::match_collectives(Queues& queues) {
  while (!run_.mismatch && std::ranges::none_of(queues.collectives, &std::deque<Call>::empty)) {
    std::vector<Call> calls;
    for (auto& queue : queues.collectives) {
      calls.push_back(std::move(queue.front()));
      queue.pop_front();
    }
    run_.mismatch = mismatch(calls);
    if (run_.mismatch) {
      for (Call& call : calls) queues.collectives[call.group_rank].push_front(std::move(call));
      return;
    }
    run_.backend_decides.merge(backend_decides(calls));
    const Arrays outputs = results(calls);
    for (const Call& call : calls) complete(call, carrying(outputs[call.group_rank]));
  }
}

// As on Gloo, a send is done only once its receive has been posted.
void Hub::match_pairs(Queues& queues) {
  // Messages arrive from the ranks in any order, but each rank's own stay in order.
  const auto by_rank = [](const Call& a, const Call& b) { return a.rank < b.rank; };
  queues.sends.sort(by_rank);
  queues.receives.sort(by_rank);
  for (auto to = queues.receives.begin(); to != queues.receives.end() && !run_.mismatch;) {
    const auto from = std::ranges::find_if(queues.sends, [&](const Call& send) {
      return send.root == to->group_rank && send.tag == to->tag &&
             (to->root < 0 || to->root == send.group_rank);
    });
    if (from != queues.sends.end()) run_.mismatch = mismatch(*from, *to);
    if (from == queues.sends.end() || run_.mismatch) {
      ++to;
      continue;
    }
    if (to->root < 0 && to->size > 2) run_.backend_decides.insert("recv from any");
    Json result = carrying(from->in[0].values);
    result.emplace("source", from->group_rank);
    complete(*to, std::move(result));
    complete(*from, Json::object());
    queues.sends.erase(from);
    to = queues.receives.erase(to);
  }
}

std::vector<std::pair<int, Json>> Hub::step() {
  std::vector<std::pair<int, Json>> replies;
  if (!run_.unmodelled.empty()) return replies;
  for (auto& [key, queues] : groups_) {
    match_collectives(queues);
    match_pairs(queues);
  }
  const auto release = [&](const auto& may_go) {
    for (int rank = 0; rank < std::ssize(ranks_) && !run_.mismatch; ++rank) {
      Member& member = ranks_[rank];
      if (!member.awaited || !may_go(member)) continue;
      Json reply = {{"type", "done"}};
      reply.emplace("results", std::move(member.results));
      replies.emplace_back(rank, std::move(reply));
      member = Member();
    }
  };
  release([](const Member& member) { return member.ready; });
  idle_polls_ = replies.empty() ? idle_polls_ + 1 : 0;
  if (replies.empty() && idle_polls_ < kMaxIdlePolls) {
    release([](const Member& member) { return member.how == "poll"; });
  }
  if (replies.empty()) explain_stop();
  return replies;
}

std::vector<const Call*> Hub::unmet() const {
  std::vector<const Call*> calls;
  for (const auto& [key, queues] : groups_) {
    for (const auto& queue : queues.collectives) {
      for (const Call& call : queue) calls.push_back(&call);
    }
    for (const Call& call : queues.sends) calls.push_back(&call);
    for (const Call& call : queues.receives) calls.push_back(&call);
  }
  std::ranges::sort(calls, {}, [](const Call* call) { return std::pair(call->rank, call->id); });
  return calls;
}

void Hub::explain_stop() {
  const std::vector<const Call*> calls = unmet();
  for (const Call* call : calls) {
    const Member& member = ranks_[call->rank];
    if (member.awaited != call->id) continue;
    run_.ranks[call->rank].detail = call->text();
    // On a real group this rank would not have been held here, and might have gone on.
    if (member.how != "wait" && !run_.mismatch && !run_.culprit) {
      run_.unmodelled = fmt::format("a {} of a call that cannot complete yet", member.how);
    }
  }
  if (calls.empty() || run_.mismatch) return;
  for (const auto& [key, queues] : groups_) {
    const Call* first = nullptr;
    for (const auto& queue : queues.collectives) {
      if (queue.empty()) continue;
      if (first == nullptr) first = &queue.front();
      run_.mismatch = mismatch(*first, queue.front());
      if (run_.mismatch) return;
    }
  }
  for (const Call* call : calls) {
    const auto& queues = groups_.at({call->group, call->members}).collectives;
    const bool is_pair = call->op == Op::kSend || call->op == Op::kRecv;
    for (int64_t other = 0; other < call->size; ++other) {
      const bool needed = is_pair ? other == call->root : queues[other].empty();
      if (!needed || ranks_[global_rank(*call, other)].awaited) continue;
      run_.mismatch = {Mismatch::kAbsent,
                       fmt::format("ranks called different collectives\nrank {} called {}, "
                                   "and rank {} ended without a matching call",
                                   call->rank, call->text(), global_rank(*call, other))};
      return;
    }
  }
  run_.mismatch = {Mismatch::kCycle, "ranks wait for each other in calls that cannot meet"};
}

}  // namespace rankcheck::harness
