#include <fmt/format.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/process/activity.h>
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

// The last line that a rank printed, without the stack that its signal handler added.
std::string last_output(const std::string& output) {
  std::string text = masked(output.substr(
      0, std::min(output.find("Fatal Python error"), output.find("rankcheck-stack"))));
  text.erase(text.find_last_not_of(" \r\n") + 1);
  return excerpt(text.substr(text.rfind('\n') + 1), 300);
}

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

Json part_of(const Launch& launch, int64_t rank) {
  Json interventions = Json::array();
  for (size_t number = 0; number < launch.interventions.size(); ++number) {
    const Intervention& each = launch.interventions[number];
    if (each.rank == rank)
      interventions.push_back({{"number", number}, {"sort", each.sort}, {"point", each.point}});
  }
  return {{"nodes", launch.nodes},
          {"arguments", launch.arguments},
          {"max_steps", launch.max_steps ? Json(*launch.max_steps) : Json()},
          {"interventions", interventions},
          {"journal", nullptr}};
}

}  // namespace

Pool::Pool(std::vector<Host*> hosts, const std::string& backend,
           const std::filesystem::path& scratch, const std::optional<Launch>& launch, Share share)
    : hosts_(std::move(hosts)),
      share_(std::move(share)),
      is_simulated_(backend == "sim" || backend == "none") {
  static int64_t pools = 0;
  folder_ = scratch / fmt::format("pool-{}", pools++);
  std::filesystem::create_directory(folder_);
  std::vector<Json> joins;
  for (size_t rank = 0; rank < size(); ++rank) {
    joins.push_back({{"rank", rank},
                     {"world", size()},
                     {"backend", backend},
                     {"scratch", scratch.string()},
                     {"folder", folder_.string()},
                     {"store", (folder_ / "store").string()},
                     {"stack_file", stack_file(rank).string()},
                     {"stack_signal", stack_signal()},
                     {"may_need", share_.join.empty()},
                     {"launch", launch ? part_of(*launch, static_cast<int64_t>(rank)) : Json()}});
    joins.back().update(share_.join);
  }
  try {
    const std::vector<Seat> seats = seat(launch, joins);
    // Neighbours often have different hosts, which can then fork at the same time.
    std::future<RankProcess> previous;
    for (size_t rank = 0; rank < size(); ++rank) {
      auto next = std::async(&Host::fork, hosts_[rank], std::move(joins[rank]), seats[rank]);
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

// What each rank first sees of the machine. Ranks that are kept move to a new disk for each run.
std::vector<Seat> Pool::seat(const std::optional<Launch>& launch, std::vector<Json>& joins) {
  std::vector<Seat> seats(size());
  Containment* containment = hosts_[0]->containment();
  if (containment == nullptr) return seats;
  enclosure_ = std::make_shared<Enclosure>();
  if (!launch) {
    // Not the hosts' own view: OpenMP leaves a file for each fork, which every run would then copy.
    std::ranges::fill(seats, std::make_shared<View>(containment->view_for_a_run(enclosure_)));
    return seats;
  }
  const size_t local = size() / launch->nodes;
  // First, so that the disks have these folders.
  for (size_t rank = 0; rank < size(); ++rank) {
    Json& environment = joins[rank]["environment"] = launch->environments.at(rank);
    environment["TMPDIR"] = containment->temporary_folder(static_cast<int64_t>(rank / local));
  }
  View view = containment->view_for_a_run(enclosure_, launch->disks.at(0).get());
  for (size_t node = 0; node * local < size(); ++node) {
    if (node < launch->disks.size()) {
      if (node > 0) view.disk = containment->new_disk(launch->disks[node].get());
      disks_.push_back(view.disk);
    }
    view.host_name = containment->host_name(static_cast<int64_t>(node));
    for (size_t rank = node * local; rank < (node + 1) * local; ++rank) {
      const std::string journal = folder_ / fmt::format("journal-{}", rank);
      joins[rank]["launch"]["journal"] = journal;
      view.journal = std::make_shared<Journal>(journal);
      seats[rank] = std::make_shared<View>(view);
    }
  }
  return seats;
}

void Pool::await_ready() {
  std::vector<Peer*> starting;
  for (RankProcess& rank : ranks_) starting.push_back(&rank.peer);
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
                                     last_output(starting[event->index]->output())));
    }
    starting[event->index] = nullptr;
    --left;
  }
  for (const RankProcess& rank : ranks_) bytes_at_start_.push_back(resident_bytes(rank.pid));
}

void Pool::stop() {
  if (enclosure_) {
    enclosure_->end();
    hosts_[0]->containment()->remember_denials(*enclosure_);
  }
  for (const RankProcess& rank : ranks_) {
    if (rank.pid > 0) ::kill(-rank.pid, SIGKILL);
  }
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    if (ranks_[rank].pid > 0) hosts_[rank]->dismiss(ranks_[rank].pid);
  }
  remove_tree(folder_);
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
  return peak_bytes(pid(rank)) - bytes_at_start_[rank];
}

int64_t Pool::growth(size_t rank) const {
  return std::max<int64_t>(0, resident_bytes(pid(rank)) - bytes_at_start_[rank]);
}

bool Pool::reap(size_t rank, RankRecord& record) {
  usable = false;
  const int status = hosts_[rank]->reap(std::exchange(ranks_[rank].pid, 0));
  record.ending = Ending::kCrashed;
  record.error = describe_status(status);
  record.detail = last_output(peer(rank).output());
  record.where = hosts_[rank]->locate(stack_text(rank)).where;
  return status == 0;
}

std::filesystem::path Pool::stack_file(size_t rank) const {
  return folder_ / fmt::format("stack-{}", rank);
}

// A Python rank writes it to a file, since a subject may send its output anywhere.
std::string Pool::stack_text(size_t rank) {
  std::ifstream file(stack_file(rank));
  return peer(rank).output() + std::string(std::istreambuf_iterator<char>(file), {});
}

std::vector<Location> Pool::locate(const std::vector<size_t>& ranks) {
  for (const size_t rank : ranks) {
    if (pid(rank) > 0) ::kill(pid(rank), stack_signal());
  }
  std::vector<Location> found(size());
  Names texts(size());
  std::vector<size_t> left = ranks;
  for (int pause = 0; pause < kStackPauses && !left.empty(); ++pause) {
    Peer::wait({}, after(kStackPauseSeconds));
    std::erase_if(left, [&](size_t rank) {
      // A stack is written line by line, so it is whole only once it has stopped growing.
      const std::string before = std::exchange(texts[rank], stack_text(rank));
      if (texts[rank] != before) found[rank] = hosts_[rank]->locate(texts[rank]);
      return texts[rank] == before && (pid(rank) == 0 || !found[rank].where.empty());
    });
  }
  return found;
}

// They write to the same place as their rank, and so are asked one at a time.
std::string Pool::locate_in_forks(size_t rank) {
  for (const pid_t fork : descendants(pid(rank))) {
    peer(rank).forget_output();
    std::ofstream(stack_file(rank)).close();
    ::kill(fork, stack_signal());
    Peer::wait({}, after(3 * kStackPauseSeconds));
    if (Location found = hosts_[rank]->locate(stack_text(rank)); !found.where.empty())
      return found.where;
  }
  return "";
}

void Pool::review(Run& run) {
  const bool is_valid = hosts_[0]->containment()->review(*enclosure_, run);
  // A process may remember a file that an earlier run wrote, such as a temporary folder of
  // multiprocessing's, and that has gone with that run's disk.
  const bool has_missed = enclosure_->has_missed_a_file.exchange(false);
  const bool may_miss_a_file = runs_++ > 0 && has_missed && run.culprit;
  if (needs.is_null() && (!is_valid || may_miss_a_file)) needs = Json::object();
}

}  // namespace rankcheck::harness
