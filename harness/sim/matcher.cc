#include <fmt/format.h>
#include <rankcheck/harness/sim/matcher.h>
#include <rankcheck/harness/sim/rules.h>

namespace rankcheck::harness {
namespace {

constexpr const char* kStuck = "ranks wait for each other in calls that cannot meet";

bool is_local(const Call& call) {
  if (call.backend != Backend::kNccl || call.is_pair() || call.op == Op::kAllToAll) return false;
  if (call.op == Op::kNewGroup) return !call.is_eager;
  return call.first_buffer() != nullptr &&
         !call.any_buffer([](const Buffer& each) { return each.numel() > 0; });
}

bool is_for(const Call& send, const Call& receive) {
  return send.op == Op::kSend && receive.op == Op::kRecv && send.root == receive.group_rank &&
         (receive.root < 0 || receive.root == send.group_rank) &&
         (send.backend == Backend::kNccl || send.tag == receive.tag);
}

bool share_a_communicator(const Call& a, const Call& b) {
  return a.backend != Backend::kNccl || a.is_apart() == b.is_apart();
}

bool belong_together(const Call& a, const Call& b) {
  if (a.group_key() != b.group_key()) return false;
  return a.is_pair() ? is_for(a, b) || is_for(b, a) : !b.is_pair() && a.rank != b.rank;
}

}  // namespace

void Matcher::queue(Call&& call) {
  if (is_local(call)) {
    --open_;
    streams_.finish(call);
    return skip_(call);
  }
  Queues& queues = groups_[call.group_key()];
  queues.collectives.resize(call.size);
  if (call.is_pair()) {
    (call.op == Op::kSend ? queues.sends : queues.receives).push_back(std::move(call));
  } else {
    queues.collectives[call.group_rank].push_back(std::move(call));
  }
}

void Matcher::finish(const std::vector<Call>& calls) {
  open_ -= std::ssize(calls);
  for (const Call& call : calls) streams_.finish(call);
  meet_(calls);
}

bool Matcher::is_lost(const Call& call) const {
  return call.backend == Backend::kGloo &&
         (call.is_second_wait || dropped_.contains({call.rank, call.id}));
}

void Matcher::match_collectives(Queues& queues) {
  while (!mismatch_ && std::ranges::none_of(queues.collectives, &std::list<Call>::empty)) {
    std::vector<Call> calls;
    calls.reserve(queues.collectives.size());
    for (auto& queue : queues.collectives) {
      calls.push_back(std::move(queue.front()));
      queue.pop_front();
    }
    mismatch_ = mismatch(calls);
    if (mismatch_) {
      for (Call& call : calls) queues.collectives[call.group_rank].push_front(std::move(call));
      return;
    }
    finish(calls);
  }
}

// On both backends, a send is done only once its receive has been posted.
void Matcher::match_pairs(Queues& queues) {
  // Messages arrive from the ranks in any order, but each rank's own stay in order.
  const auto by_rank = [](const Call& a, const Call& b) { return a.rank < b.rank; };
  queues.sends.sort(by_rank);
  queues.receives.sort(by_rank);
  for (auto to = queues.receives.begin(); to != queues.receives.end();) {
    const auto from = std::ranges::find_if(queues.sends, [&](const Call& send) {
      return is_for(send, *to) && share_a_communicator(send, *to) && !is_lost(send);
    });
    if (from == queues.sends.end() || is_lost(*to)) {
      ++to;
      continue;
    }
    const std::vector<Call> calls = {*from, *to};
    mismatch_ = mismatch(calls);
    if (mismatch_) return;
    finish(calls);
    queues.sends.erase(from);
    to = queues.receives.erase(to);
  }
}

// Nearly always, all that is open is one collective from each member of a connected group. No rule
// of order can hold those, so they need not go through the queues.
bool Matcher::meet_at_once() {
  if (fresh_.empty() || std::ssize(fresh_) != open_ || fresh_[0].size != open_ ||
      streams_.has_new_groups() || mismatch_) {
    return false;
  }
  std::vector<bool> has_come(open_);
  for (Call& call : fresh_) {
    if (call.group != fresh_[0].group || call.members != fresh_[0].members || call.is_pair() ||
        call.op == Op::kNewGroup || is_local(call) || has_come[call.group_rank]) {
      return false;
    }
    has_come[call.group_rank] = true;
  }
  if (!std::ranges::is_sorted(fresh_, {}, &Call::group_rank))
    std::ranges::sort(fresh_, {}, &Call::group_rank);
  if (mismatch(fresh_)) return false;
  finish(fresh_);
  return true;
}

std::optional<Mismatch> Matcher::advance() {
  if (!meet_at_once()) {
    for (Call& call : fresh_) streams_.post(std::move(call));
  }
  fresh_.clear();
  for (int64_t before = -1; open_ > 0 && open_ != before && !mismatch_;) {
    before = open_;
    for (Call& call : streams_.start()) queue(std::move(call));
    for (auto& [key, queues] : groups_) {
      match_collectives(queues);
      if (!mismatch_) match_pairs(queues);
    }
  }
  if (open_ == 0 && groups_.size() > 8) groups_.clear();
  return mismatch_;
}

std::vector<const Call*> Matcher::unmet() const {
  std::vector<const Call*> calls;
  for (const auto& [key, queues] : groups_) {
    for (const auto& queue : queues.collectives) {
      for (const Call& call : queue) calls.push_back(&call);
    }
    for (const Call& call : queues.sends) calls.push_back(&call);
    for (const Call& call : queues.receives) calls.push_back(&call);
  }
  for (const Streams::Held& held : streams_.held()) calls.push_back(held.call);
  for (const Call& call : fresh_) calls.push_back(&call);
  std::ranges::sort(calls, {}, [](const Call* call) { return std::pair(call->rank, call->id); });
  return calls;
}

// For calls that have their counterparts, and would meet but for one rule.
std::optional<Mismatch> Matcher::explain_by_rule(const std::vector<const Call*>& calls) const {
  for (const Call* call : calls) {
    if (!is_lost(*call)) continue;
    return Mismatch{
        Mismatch::kRule,
        fmt::format("{}\nrank {} called {}", rule_named(call->is_second_wait ? "G15" : "G14").text,
                    call->rank, call->text())};
  }
  for (const Call* call : calls) {
    auto others = calls | std::views::filter(
                              [call](const Call* each) { return belong_together(*call, *each); });
    const auto could_meet = [call](const Call* each) { return share_a_communicator(*call, *each); };
    if (others.empty() || std::ranges::any_of(others, could_meet)) continue;
    return Mismatch{
        Mismatch::kRule,
        fmt::format("{}\n{}, and {}, but only rank {} did so in a batch", kStuck, call->story(),
                    others.front()->story(), call->batch ? call->rank : others.front()->rank),
        rule_key(*call, "P9")};
  }
  for (const auto& [call, rule] : streams_.held()) {
    if (rule == nullptr || rule == std::string_view("M1")) continue;
    const auto other = std::ranges::find_if(
        calls, [call](const Call* each) { return belong_together(*call, *each); });
    // A collective that lacks a member would not meet under any rules.
    const bool lacks_member = rule == std::string_view("M5") && !call->is_pair() &&
                              calls.size() < 2 * static_cast<size_t>(call->size);
    if (other == calls.end() || lacks_member) continue;
    return Mismatch{
        Mismatch::kRule,
        fmt::format("{}\n{}, which cannot start, and {}", kStuck, call->story(), (*other)->story()),
        rule_key(*call, rule)};
  }
  for (const Call* call : calls) {
    const auto other = std::ranges::find_if(calls, [&](const Call* each) {
      return each->members == call->members && each->group != call->group &&
             each->rank != call->rank && !call->members.empty();
    });
    if (other == calls.end() || call->backend != Backend::kNccl) continue;
    return Mismatch{Mismatch::kRule,
                    fmt::format("ranks called on different groups of the same members\n{}, and {}",
                                call->story(), (*other)->story()),
                    rule_key(*call, "M12")};
  }
  return std::nullopt;
}

Mismatch Matcher::explain(const std::function<bool(int64_t)>& has_ended) const {
  for (const auto& [key, queues] : groups_) {
    const Call* first = nullptr;
    for (const auto& queue : queues.collectives) {
      if (queue.empty()) continue;
      if (first == nullptr) first = &queue.front();
      if (auto found = mismatch(*first, queue.front())) return *found;
    }
  }
  const std::vector<const Call*> calls = unmet();
  if (auto found = explain_by_rule(calls)) return *found;
  const auto rule_for = [](const Call& call) {
    if (call.backend != Backend::kNccl) return std::string();
    return rule_key(call, call.is_pair() ? "P4" : call.op == Op::kSplit ? "M13" : "M1");
  };
  std::map<GroupKey, std::set<int64_t>> present;
  for (const Call* call : calls) {
    if (!call->is_pair()) present[call->group_key()].insert(call->group_rank);
  }
  for (const Call* call : calls) {
    const std::set<int64_t>& came = present[call->group_key()];
    for (int64_t other = 0; other < call->size; ++other) {
      const bool needed = call->is_pair() ? other == call->root : !came.contains(other);
      if (!needed || !has_ended(call->global_rank(other))) continue;
      return {Mismatch::kAbsent,
              fmt::format("ranks called different collectives\nrank {} called {}, "
                          "and rank {} ended without a matching call",
                          call->rank, call->text(), call->global_rank(other)),
              rule_for(*call)};
    }
  }
  return {Mismatch::kCycle, kStuck, calls.empty() ? "" : rule_for(*calls[0])};
}

}  // namespace rankcheck::harness
