#include <fmt/format.h>
#include <rankcheck/harness/process/activity.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/harness/ranks/endings.h>
#include <rankcheck/harness/ranks/pool.h>
#include <rankcheck/harness/sim/hub.h>

#include <csignal>
#include <future>
#include <numeric>
#include <thread>

namespace rankcheck::harness {
namespace {

constexpr double kStartSeconds = 120;
constexpr double kUnwindSeconds = 5;
// Once a real rank has failed, the others get this long to end by themselves.
constexpr double kGraceSeconds = 0.1;
constexpr double kLastRoundSeconds = 0.25;
constexpr double kMemoryCheckSeconds = 0.1;
constexpr double kLongestTurnSeconds = 0.5;

bool none_left(const std::vector<Peer*>& peers) {
  return std::ranges::count(peers, nullptr) == std::ssize(peers);
}

// A rank takes its turn in each of these jobs, one after another.
void hand_out(std::span<const Job* const> jobs, const RunOptions& options, size_t rank,
              Peer& peer) {
  Packer request;
  request.open_object().text("type").text("run").text("trace").json(options.trace);
  if (jobs[0]->patience > 1) request.text("is_large").json(true);
  request.text("poison").json(options.poison).text("turns").list(jobs.size());
  for (const Job* job : jobs) {
    request.open_object().text("seed").json(job->rng_seed + rank);
    request.text("task").json(job->tasks[rank]).close_object();
  }
  peer.forget_output();
  peer.channel().post(request.close_object());
}

}  // namespace

// Hands out a job's tasks. The ranks of a large job take turns, a few at a time, so that each uses
// the memory that the one before gave back. A turn ends when the rank waits in a call or has ended.
// It also ends after a silence, since a rank may be waiting for another by means of its own.
class Pool::Turns {
 public:
  Turns(Peers peers, const Job& job, const RunOptions& options, bool is_large)
      : peers_(std::move(peers)),
        job_(job),
        options_(options),
        silence_(std::min(kLongestTurnSeconds, options.timeout / 4 / job.tasks.size())) {
    const size_t at_once = is_large ? std::thread::hardware_concurrency() : peers_.size();
    start(std::max<size_t>(1, at_once));
  }

  void advance(bool has_heard) {
    start(has_heard ? 1 : static_cast<size_t>(seconds_since(last_) / silence_));
  }

 private:
  void start(size_t count) {
    for (; count > 0 && next_ < peers_.size(); --count, ++next_) {
      hand_out(std::array{&job_}, options_, next_, *peers_[next_]);
      last_ = Clock::now();
    }
  }

  Peers peers_;
  const Job& job_;
  const RunOptions& options_;
  double silence_;
  size_t next_ = 0;
  Clock::time_point last_;
};

Pool::Pool(std::vector<Host*> hosts, const std::string& backend,
           const std::filesystem::path& folder, Share share)
    : hosts_(std::move(hosts)),
      share_(std::move(share)),
      simulated_(backend == "sim" || backend == "none") {
  static int64_t stores = 0;
  store_ = folder / fmt::format("store-{}", stores++);
  Seat view;
  if (Containment* containment = hosts_[0]->containment()) {
    enclosure_ = std::make_shared<Enclosure>();
    view = std::make_shared<View>(containment->loading_view(enclosure_));
  }
  try {
    // Neighbours often have different hosts, which can then fork at the same time.
    std::future<RankProcess> previous;
    for (size_t rank = 0; rank < size(); ++rank) {
      Json join = {
          {"rank", rank}, {"world", size()}, {"backend", backend}, {"store", store_.string()}};
      join["may_need"] = share_.join.empty();
      join.update(share_.join);
      std::future<RankProcess> next = std::async(&Host::fork, hosts_[rank], std::move(join), view);
      if (previous.valid()) ranks_.push_back(previous.get());
      previous = std::move(next);
    }
    ranks_.push_back(previous.get());
    await_ready();
  } catch (...) {
    stop();
    throw;
  }
}

Pool::~Pool() { stop(); }

void Pool::await_ready() {
  Peers starting;
  for (RankProcess& rank : ranks_) starting.push_back(&rank.peer);
  for (const auto deadline = after(kStartSeconds); !none_left(starting);) {
    const auto event = Peer::wait(starting, after(kMemoryCheckSeconds));
    if (!event) {
      if (Clock::now() < deadline && !share_.is_called_off()) continue;
      throw HarnessError(fmt::format("the ranks did not start within {} s", kStartSeconds));
    }
    if (event->message && (*event->message)["type"] == "refused") {
      throw UsageError(event->message->value("message", "a rank refused its place"));
    }
    if (!event->message || (*event->message)["type"] != "ready") {
      throw HarnessError(fmt::format("rank {} could not start: {}",
                                     share_.join.value("rank", event->index),
                                     last_output(starting[event->index]->output())));
    }
    starting[event->index] = nullptr;
  }
  for (const RankProcess& rank : ranks_) bytes_at_start_.push_back(resident_bytes(rank.pid));
}

void Pool::stop() {
  if (enclosure_) enclosure_->end();
  for (const RankProcess& rank : ranks_) {
    if (rank.pid > 0) ::kill(-rank.pid, SIGKILL);
  }
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    if (ranks_[rank].pid > 0) hosts_[rank]->dismiss(ranks_[rank].pid);
  }
  std::error_code ignored;
  std::filesystem::remove(store_, ignored);
}

void Pool::announce(std::span<const Job* const> jobs, const RunOptions& options) {
  for (size_t rank = 0; rank < size(); ++rank) hand_out(jobs, options, rank, ranks_[rank].peer);
  announced_ = jobs.size();
}

Run Pool::run(const Job& job, const RunOptions& options) {
  Run run{.ranks = std::vector<RankRecord>(size()), .timeout = options.timeout};
  usable_ = true;
  at_once_ = options.at_once;
  Peers running;
  for (RankProcess& rank : ranks_) running.push_back(&rank.peer);
  const bool is_announced = announced_ > 0;
  announced_ -= is_announced ? 1 : 0;
  Turns turns(is_announced ? Peers() : running, job, options, simulated_ && job.patience > 1);
  deadline_ = after(options.timeout);
  Hub hub(run, options.trace);
  while (!none_left(running)) {
    // A rank that was answered just before the deadline does not hang.
    const auto until = std::max(deadline_, after(kLastRoundSeconds));
    if (!listen(running, turns, run, simulated_ ? &hub : nullptr, until) || !simulated_) break;
    if (run.any(Ending::kWaiting) && Clock::now() >= deadline_) break;
    for (const auto& [rank, reply] : hub.step()) {
      running[rank] = &ranks_[rank].peer;
      running[rank]->channel().post(reply);
      run.ranks[rank].ending = Ending::kHung;
    }
  }
  hub.write_ranks();
  if (enclosure_) review(run);
  if (!needs_.is_null()) {
    usable_ = false;
    return run;
  }
  if (options.trace && !none_left(running)) locate_hangs(running, run);
  if (run.any(Ending::kWaiting) && (none_left(running) || options.trace)) abandon(run);
  // On a real group, a rank that raised may have left the others' calls half done.
  usable_ = usable_ && none_left(running) && (simulated_ || !run.culprit);
  return run;
}

void Pool::review(Run& run) {
  const bool is_valid = hosts_[0]->containment()->review(*enclosure_, run);
  // A process may remember a file that an earlier run wrote, such as a temporary folder of
  // multiprocessing's, and that has gone with that run's disk.
  const bool may_miss_a_file = runs_++ > 0 && run.culprit && enclosure_->has_written;
  if (needs_.is_null() && (!is_valid || may_miss_a_file)) needs_ = Json::object();
}

// Until every running rank waits or has ended. False if time or memory ran out first.
bool Pool::listen(Peers& running, Turns& turns, Run& run, Hub* hub, Clock::time_point deadline) {
  for (auto next_check = after(kMemoryCheckSeconds); !none_left(running);) {
    auto event = Peer::wait(running, std::min(deadline, next_check));
    turns.advance(event.has_value());
    if (!event) {
      if (is_copying()) deadline = deadline_ = std::max(deadline, after(run.timeout));
      if (stop_memory_hog(run) || Clock::now() >= deadline || share_.is_called_off()) return false;
      next_check = after(kMemoryCheckSeconds);
      continue;
    }
    const auto rank = static_cast<int>(event->index);
    RankRecord& record = run.ranks[rank];
    running[rank] = nullptr;
    if (!event->message) {
      record_crash(rank, run);
    } else {
      Json& message = *event->message;
      const auto& type = message["type"].get_ref<const std::string&>();
      if (type == "broken") throw ProtocolError(message.value("message", ""));
      if (type == "needs") {
        needs_ = std::move(message);
        return false;
      }
      if (hub != nullptr) hub->receive(rank, message);
      if (type == "wait") {
        record.ending = Ending::kWaiting;
      } else {
        record_ending(message, rank, run);
      }
      if (message.contains("retire")) usable_ = false;
    }
    const bool failed = record.ending == Ending::kRaised || record.ending == Ending::kCrashed;
    if (failed && hub == nullptr) {
      deadline = std::min(deadline, after(kGraceSeconds));
      // The others raise when a rank dies, and may be heard first.
      const bool is_cause = record.ending == Ending::kCrashed && run.culprit &&
                            run.ranks[*run.culprit].ending == Ending::kRaised;
      if (!run.culprit || is_cause) run.culprit = rank;
    }
  }
  // Simulated ranks that fail between the same two steps do so at the same time.
  for (int rank = 0; rank < std::ssize(ranks_) && !run.culprit; ++rank) {
    const Ending ending = run.ranks[rank].ending;
    if (ending == Ending::kRaised || ending == Ending::kCrashed) run.culprit = rank;
  }
  return true;
}

void Pool::record_crash(size_t rank, Run& run, const std::string& error) {
  usable_ = false;
  const std::string ending = hosts_[rank]->reap(std::exchange(ranks_[rank].pid, 0));
  const std::string& output = ranks_[rank].peer.output();
  RankRecord& record = run.ranks[rank];
  record.ending = Ending::kCrashed;
  record.error = error.empty() ? ending : error;
  record.detail = last_output(output);
  record.where = hosts_[rank]->locate(output);
}

bool Pool::stop_memory_hog(Run& run) {
  const int64_t limit = memory_limit(std::ssize(ranks_), at_once_);
  std::vector<int64_t> grown(size());
  // A worker's private memory is slow to measure, and its resident memory is a bound on that.
  for (const auto measure : {resident_bytes, private_bytes}) {
    for (size_t rank = 0; rank < size(); ++rank) {
      grown[rank] = std::max<int64_t>(0, resident_bytes(ranks_[rank].pid) - bytes_at_start_[rank]);
      for (const pid_t worker : descendants(ranks_[rank].pid)) grown[rank] += measure(worker);
    }
    if (std::reduce(grown.begin(), grown.end()) <= limit) return false;
  }
  const auto hog = static_cast<int>(std::ranges::max_element(grown) - grown.begin());
  record_crash(hog, run, "out of memory");
  run.ranks[hog].detail =
      fmt::format("the ranks took more than their limit of {} MiB", limit >> 20);
  run.culprit = hog;
  run.out_of_memory = true;
  return true;
}

// Each rank prints its stack on SIGUSR1.
void Pool::locate_hangs(Peers running, Run& run) {
  for (size_t rank = 0; rank < size(); ++rank) {
    if (run.ranks[rank].ending != Ending::kHung) {
      running[rank] = nullptr;
    } else {
      ranks_[rank].peer.forget_output();
      ::kill(ranks_[rank].pid, SIGUSR1);
    }
  }
  for (int attempt = 0; attempt < 10 && !none_left(running); ++attempt) {
    if (const auto event = Peer::wait(running, after(0.03))) running[event->index] = nullptr;
    for (size_t rank = 0; rank < size(); ++rank) {
      if (running[rank] == nullptr) continue;
      run.ranks[rank].where = hosts_[rank]->locate(running[rank]->output());
      if (!run.ranks[rank].where.empty()) running[rank] = nullptr;
    }
  }
  for (size_t rank = 0; rank < size(); ++rank) {
    if (run.ranks[rank].ending != Ending::kHung) continue;
    if (std::string where = locate_in_workers(rank); !where.empty())
      run.ranks[rank].where = std::move(where);
  }
}

// A rank's forks print theirs too. They share its output, and so are asked one at a time.
std::string Pool::locate_in_workers(size_t rank) {
  Peer& peer = ranks_[rank].peer;
  for (const pid_t worker : descendants(ranks_[rank].pid)) {
    peer.forget_output();
    ::kill(worker, SIGUSR1);
    if (Peer::wait({&peer}, after(0.05))) break;
    if (std::string where = hosts_[rank]->locate(peer.output()); !where.empty()) return where;
  }
  return "";
}

// Unwinds the ranks that wait for ever, which is much quicker than replacing them.
void Pool::abandon(Run& run) {
  Peers waiting(size());
  for (size_t rank = 0; rank < size(); ++rank) {
    if (run.ranks[rank].ending != Ending::kWaiting) continue;
    waiting[rank] = &ranks_[rank].peer;
    waiting[rank]->channel().post({{"type", "abandon"}});
  }
  for (const auto deadline = after(kUnwindSeconds); !none_left(waiting);) {
    const auto event = Peer::wait(waiting, deadline);
    if (!event || !event->message) {
      usable_ = false;
      return;
    }
    if (event->message->contains("retire")) usable_ = false;
    run.ranks[event->index].where = event->message->value("where", "");
    run.ranks[event->index].lines = event->message->value("lines", Json());
    run.poisoned = run.poisoned || event->message->contains("poisoned");
    waiting[event->index] = nullptr;
  }
}

}  // namespace rankcheck::harness
