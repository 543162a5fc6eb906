#include <fmt/format.h>
#include <rankcheck/harness/sim/hub.h>
#include <rankcheck/harness/sim/outputs.h>
#include <rankcheck/harness/sim/rules.h>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxRecordedCalls = 200;
// Once a rank has failed, those that poll for it are not kept going until the time-out.
constexpr int kMaxStallsAfterAFailure = 200;

// A rank may finish a call as soon as the data that it needs has come. One that connects holds
// every host until all have come.
std::vector<Watcher::Party> parties_of(const std::vector<Call>& calls, bool connects) {
  std::vector<Watcher::Party> parties;
  for (const Call& call : calls) {
    const bool fans_out = call.op == Op::kBroadcast || call.op == Op::kScatter;
    const bool fans_in = call.op == Op::kReduce || call.op == Op::kGather;
    parties.push_back({.rank = call.rank,
                       .events = call.events,
                       .gives = connects || (fans_out ? call.is_root() : call.op != Op::kRecv),
                       .takes = connects || (fans_in ? call.is_root() : call.op != Op::kSend),
                       .is_on_stream = call.backend == Backend::kNccl && !call.makes_group(),
                       .only_queues = call.only_queues && !connects});
  }
  return parties;
}

}  // namespace

Hub::Hub(Run& run, bool trace)
    : run_(run),
      trace_(trace),
      ranks_(run.ranks.size()),
      matcher_(
          run.ranks.size(), [this](const std::vector<Call>& calls) { meet(calls); },
          [this](const Call& call) { complete(call, Json::object()); }),
      rehearsal_(run.ranks.size(), run.cautions) {}

void Hub::receive(int rank, Json& message) {
  Member& member = ranks_[rank];
  member.wait.reset();
  if (const auto awaited = message.find("ids"); awaited != message.end()) {
    member.wait = {awaited->get<Ints>(), message.value("futures", Ints()),
                   message.value("store", ""), message.contains("busy"),
                   message.contains("forced")};
  }
  // Results may have come while it was running.
  for (const Json& result : member.results) {
    if (member.wait) member.wait->hear_of(result.at("id"));
  }
  member.has_threads = message.contains("threads");
  store_writes_ += message.contains("stored") ? 1 : 0;
  if (const auto what = message.find("unmodelled"); what != message.end()) run_.unmodelled = *what;
  if (const auto race = message.find("race"); race != message.end() && !run_.mismatch) {
    run_.mismatch = {Mismatch::kRace,
                     fmt::format("a buffer was changed before the wait\non rank {}, while {} "
                                 "was still using it",
                                 rank, race->get<std::string>())};
  }
  run_.poisoned = run_.poisoned || message.contains("poisoned");
  for (const int64_t id : message.value("dropped", Ints())) matcher_.drop(rank, id);
  const auto calls = message.find("calls");
  if (calls == message.end()) return;
  run_.has_calls = true;
  const auto held = std::make_shared<const reference::Bytes>(std::move(calls->get_binary()));
  for (Unpacker packed(*held); !packed.at_end();) {
    Call call(packed, held, rank, static_cast<int>(ranks_.size()), slots_);
    call.record = member.calls_made++;
    if (trace_) member.last_calls.push_back({call.text(), call.where});
    if (member.last_calls.size() > kMaxRecordedCalls) member.last_calls.pop_front();
    post(std::move(call));
  }
}

void Hub::post(Call&& call) {
  if (const Rule* rule = refusal(call)) {
    (call.backend == Backend::kNccl ? run_.nccl_refusal : run_.refusal) = rule_key(call, rule->id);
    const char* by = call.backend == Backend::kNccl ? "NCCL refuses " : "";
    complete(call, {{"error", fmt::format("{}{}: {}", by, call.text(), rule->text)}});
  } else if (std::string what = unmodelled(call); !what.empty()) {
    run_.unmodelled = std::move(what);
  } else {
    if (call.op == Op::kNewGroup) connected_.erase({call.group_key(), {}});
    rehearsal_.post(call);
    matcher_.post(std::move(call));
  }
}

// Even a group that has connected as it was made sets up its transports only when they are needed.
bool Hub::connects(const std::vector<Call>& calls) {
  const Call& first = calls[0];
  if (first.backend != Backend::kNccl || first.makes_group()) return false;
  return connected_
      .emplace(first.group_key(), first.is_pair() ? Ints{first.rank, calls[1].rank} : Ints())
      .second;
}

void Hub::meet(const std::vector<Call>& calls) {
  note_cautions(calls, run_.cautions);
  run_.backend_decides.merge(backend_decides(calls));
  if (run_.watcher) run_.watcher->met(parties_of(calls, connects(calls)));
  std::vector<Json> results = results_of(calls);
  for (size_t index = 0; index < calls.size(); ++index) {
    Json& result = results[index];
    if (calls[index].op == Op::kRecv) result.emplace("source", calls[0].group_rank);
    complete(calls[index], std::move(result));
  }
}

void Hub::complete(const Call& call, Json result) {
  Member& member = ranks_[call.rank];
  const int64_t recorded = std::ssize(member.last_calls) - (member.calls_made - call.record);
  if (recorded >= 0) std::next(member.last_calls.begin(), recorded)->met = true;
  result.emplace("id", call.id);
  member.results.push_back(std::move(result));
  if (member.wait) member.wait->hear_of(call.id);
}

std::vector<std::pair<int, Json>> Hub::step(bool any_running) {
  std::vector<std::pair<int, Json>> replies;
  if (!run_.unmodelled.empty() || run_.mismatch) return replies;
  run_.mismatch = matcher_.advance();
  if (run_.mismatch) return replies;
  rehearsal_.advance();
  const auto release = [&](const char* type, const auto& may_go) {
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      Member& member = ranks_[rank];
      if (!member.wait || !may_go(member)) continue;
      Json reply;
      reply.emplace("type", type);
      reply.emplace("results", std::exchange(member.results, Json::array()));
      replies.emplace_back(rank, std::move(reply));
      member.wait.reset();
      member.store_writes_seen = store_writes_;
    }
  };
  release("done", [&](const Member& member) {
    return member.wait->is_over ||
           (!member.wait->store.empty() && member.store_writes_seen < store_writes_);
  });
  stalls_ = replies.empty() && run_.culprit ? stalls_ + 1 : 0;
  if (replies.empty() && stalls_ < kMaxStallsAfterAFailure)
    release("stalled", [](const Member& member) { return member.wait->is_busy; });
  if (replies.empty() && !any_running) explain_stop();
  return replies;
}

void Hub::explain_stop() {
  const auto waits_in_store = [](const Member& member) {
    return member.wait && !member.wait->store.empty();
  };
  const auto in_store = std::ranges::find_if(ranks_, waits_in_store);
  if (matcher_.open() == 0 && in_store == ranks_.end()) return rehearsal_.conclude();
  for (const Member& member : ranks_) {
    if (run_.culprit) break;
    if (member.has_threads)
      run_.unmodelled = "a thread that runs on after the subject has returned";
    if (member.wait && member.wait->is_forced)
      run_.unmodelled = "a future in C++ of a call that cannot complete yet";
  }
  if (matcher_.open() > 0) {
    run_.mismatch = matcher_.explain([&](int64_t rank) { return !ranks_[rank].wait; });
    return;
  }
  run_.mismatch = {Mismatch::kAbsent,
                   fmt::format("a rank waits for a key that no rank sets\nrank {} waits in {}",
                               in_store - ranks_.begin(), in_store->wait->store)};
}

void Hub::write_ranks() {
  const std::vector<const Call*> unmet = matcher_.unmet();
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    const Member& member = ranks_[rank];
    run_.ranks[rank].calls.assign(member.last_calls.begin(), member.last_calls.end());
    if (member.wait) run_.ranks[rank].detail = member.wait->store;
  }
  for (const Call* call : unmet) {
    const auto& wait = ranks_[call->rank].wait;
    std::string& detail = run_.ranks[call->rank].detail;
    if (wait && detail.empty() && std::ranges::count(wait->calls, call->id) > 0)
      detail = call->text();
  }
}

}  // namespace rankcheck::harness
