#include <fmt/format.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/process/activity.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/harness/ranks/pool.h>
#include <sys/wait.h>

#include <fstream>
#include <future>

namespace rankcheck::harness {
namespace {

constexpr double kStartSeconds = 120;
constexpr double kStartLookSeconds = 0.1;
// A rank gets this many pauses to write its stack.
constexpr int kStackPauses = 20;
constexpr double kStackPauseSeconds = 0.015;

}  // namespace

std::string describe_status(int status) {
  if (WIFEXITED(status)) return fmt::format("exit({})", WEXITSTATUS(status));
  for (const auto& [signal, name] : {std::pair{SIGABRT, "SIGABRT"},
                                     {SIGSEGV, "SIGSEGV"},
                                     {SIGBUS, "SIGBUS"},
                                     {SIGFPE, "SIGFPE"},
                                     {SIGILL, "SIGILL"},
                                     {SIGKILL, "SIGKILL"},
                                     {SIGTERM, "SIGTERM"}}) {
    if (signal == WTERMSIG(status)) return name;
  }
  return fmt::format("signal {}", WTERMSIG(status));
}

Pool::Pool(size_t size, const std::string& backend, const std::filesystem::path& scratch,
           Containment* containment)
    : enclosure_(containment != nullptr ? std::make_shared<Enclosure>() : nullptr),
      ranks_(size),
      containment_(containment),
      is_simulated_(backend == "sim" || backend == "none") {
  static int64_t pools = 0;
  folder_ = scratch / fmt::format("pool-{}", pools++);
  std::filesystem::create_directory(folder_);
}

Pool::Pool(const std::vector<Host*>& hosts, const std::string& backend,
           const std::filesystem::path& scratch, Share share)
    : Pool(hosts.size(), backend, scratch, hosts[0]->containment()) {
  share_ = std::move(share);
  // Not the hosts' own view: OpenMP leaves a file for each fork, which every run would then copy.
  // The ranks move to a new disk for each run.
  const Seat seat =
      enclosure_ ? std::make_shared<View>(containment_->view_for_a_run(enclosure_)) : nullptr;
  const auto fork = [&](size_t rank) {
    Json join = {{"rank", rank},
                 {"world", size()},
                 {"backend", backend},
                 {"scratch", scratch.string()},
                 {"folder", folder_.string()},
                 {"store", (folder_ / "store").string()},
                 {"stack_file", (folder_ / fmt::format("stack-{}", rank)).string()},
                 {"stack_signal", stack_signal()},
                 {"may_need", share_.join.empty()}};
    join.update(share_.join);
    ranks_[rank] = std::make_shared<RankProcess>(hosts[rank]->fork(std::move(join), seat));
  };
  // Neighbours often have different hosts, which can then fork at the same time.
  std::future<void> previous;
  for (size_t rank = 0; rank < size(); ++rank) {
    auto next = std::async(fork, rank);
    if (previous.valid()) previous.get();
    previous = std::move(next);
  }
  previous.get();
  await_ready();
}

Pool::~Pool() {
  if (enclosure_) {
    enclosure_->end();
    containment_->remember_denials(*enclosure_);
  }
  for (size_t rank = 0; rank < size(); ++rank) {
    if (pid(rank) > 0) ::kill(-pid(rank), SIGKILL);
  }
  for (size_t rank = 0; rank < size(); ++rank) {
    if (pid(rank) > 0) ranks_[rank]->host->dismiss(pid(rank));
  }
  remove_tree(folder_);
}

std::optional<Peer::Event> Pool::wait(const std::vector<bool>& heard, Clock::time_point deadline) {
  std::vector<Peer*> peers(size());
  for (size_t rank = 0; rank < size(); ++rank) peers[rank] = heard[rank] ? &peer(rank) : nullptr;
  return Peer::wait(peers, deadline);
}

void Pool::await_ready() {
  std::vector<Peer*> starting;
  for (const auto& rank : ranks_) starting.push_back(&rank->peer);
  const auto deadline = after(kStartSeconds);
  for (size_t left = size(); left > 0;) {
    const auto event = Peer::wait(starting, after(kStartLookSeconds));
    if (!event) {
      if (Clock::now() < deadline && !is_called_off()) continue;
      throw HarnessError(fmt::format("the ranks did not start within {} s", kStartSeconds));
    }
    if (event->message && (*event->message)["type"] == "refused") {
      throw UsageError(event->message->value("message", "a rank refused its place"));
    }
    if (!event->message || (*event->message)["type"] != "ready") {
      throw HarnessError(fmt::format("rank {} could not start: {}",
                                     share_.join.value("rank", event->index),
                                     last_line(starting[event->index]->output())));
    }
    starting[event->index] = nullptr;
    --left;
  }
  for (const auto& rank : ranks_) rank->bytes_at_start = resident_bytes(rank->pid);
}

void Pool::hand_out(std::span<const Job* const> jobs, const RunOptions& options, size_t rank) {
  Packer request;
  request.open_object().text("type").text("run").text("trace").json(options.trace);
  if (jobs[0]->patience > 1) request.text("is_large").json(true);
  request.text("poison").json(options.poison).text("turns").list(jobs.size());
  for (const Job* job : jobs) {
    request.open_object().text("seed").json(job->rng_seed + rank);
    request.text("task").json(job->tasks[rank]).close_object();
  }
  peer(rank).forget_output();
  peer(rank).channel().post(request.close_object());
}

void Pool::announce(std::span<const Job* const> jobs, const RunOptions& options) {
  for (size_t rank = 0; rank < size(); ++rank) hand_out(jobs, options, rank);
  announced = jobs.size();
}

int64_t Pool::peak_growth(size_t rank) const {
  return has(rank) ? peak_bytes(pid(rank)) - ranks_[rank]->bytes_at_start : 0;
}

int64_t Pool::growth(size_t rank) const {
  if (!has(rank)) return 0;
  return std::max<int64_t>(0, resident_bytes(pid(rank)) - ranks_[rank]->bytes_at_start);
}

int Pool::end(size_t rank) { return ranks_[rank]->host->reap(std::exchange(ranks_[rank]->pid, 0)); }

bool Pool::reap(size_t rank, RankRecord& record) {
  usable = false;
  const int status = end(rank);
  record.ending = Ending::kCrashed;
  record.error = describe_status(status);
  record.detail = last_line(peer(rank).output());
  record.where = ranks_[rank]->host->locate(stack_text(rank)).where;
  return status == 0;
}

// A Python rank writes it to a file, since a subject may send its output anywhere.
std::string Pool::stack_text(size_t rank) {
  std::ifstream file(ranks_[rank]->stack_file);
  return peer(rank).output() + std::string(std::istreambuf_iterator<char>(file), {});
}

std::vector<Location> Pool::locate(const std::vector<size_t>& ranks) {
  for (const size_t rank : ranks) {
    if (pid(rank) > 0) ::kill(pid(rank), stack_signal());
  }
  std::vector<Location> found(size());
  Names texts(size());
  std::vector<size_t> left = ranks;
  std::erase_if(left, [&](size_t rank) { return !has(rank); });
  for (int pause = 0; pause < kStackPauses && !left.empty(); ++pause) {
    Peer::wait({}, after(kStackPauseSeconds));
    std::erase_if(left, [&](size_t rank) {
      // A stack is written line by line, so it is whole only once it has stopped growing.
      const std::string before = std::exchange(texts[rank], stack_text(rank));
      if (texts[rank] != before) found[rank] = ranks_[rank]->host->locate(texts[rank]);
      return texts[rank] == before && (pid(rank) == 0 || !found[rank].where.empty());
    });
  }
  return found;
}

// They write to the same place as their rank, and so are asked one at a time.
std::string Pool::locate_in_forks(size_t rank) {
  for (const pid_t fork : descendants(pid(rank))) {
    peer(rank).forget_output();
    std::ofstream(ranks_[rank]->stack_file).close();
    ::kill(fork, stack_signal());
    Peer::wait({}, after(3 * kStackPauseSeconds));
    if (Location found = ranks_[rank]->host->locate(stack_text(rank)); !found.where.empty())
      return found.where;
  }
  return "";
}

void Pool::review(Run& run) {
  const bool is_valid = containment_->review(*enclosure_, run);
  // A process may remember a file that an earlier run wrote, such as a temporary folder of
  // multiprocessing's, and that has gone with that run's disk.
  const bool has_missed = enclosure_->has_missed_a_file.exchange(false);
  const bool may_miss_a_file = runs_++ > 0 && has_missed && run.culprit;
  if (needs.is_null() && (!is_valid || may_miss_a_file)) needs = Json::object();
}

}  // namespace rankcheck::harness
