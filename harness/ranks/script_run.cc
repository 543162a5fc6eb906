#include <fmt/format.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/process/activity.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/harness/ranks/endings.h>
#include <rankcheck/harness/ranks/script_run.h>
#include <rankcheck/harness/sim/hub.h>

#include <csignal>
#include <fstream>

namespace rankcheck::harness {
namespace {

namespace fs = std::filesystem;

constexpr double kStepSeconds = 0.02;
constexpr double kWatchSeconds = 0.1;
// How long the others may be idle once a rank has failed or reached its last step.
constexpr double kWindDownSeconds = 3;
constexpr double kRealWindDownSeconds = 0.7;
// How long they may poll for a rank that is held back, or on Gloo be idle at all.
constexpr double kPolledSeconds = 0.3;
constexpr double kRealHoldSeconds = 1;
constexpr size_t kMaxOutputBytes = 4000;

// Scripts use SIGUSR1 themselves.
int stack_signal() { return SIGRTMIN + 7; }

std::string text_of(const fs::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

class ScriptRun {
 public:
  ScriptRun(const std::vector<Host*>& hosts, const Job& job, const Launch& launch, Mode mode,
            const RunOptions& options)
      : hosts_(hosts),
        containment_(*hosts[0]->containment()),
        job_(job),
        launch_(launch),
        is_simulated_(mode == Mode::kSim),
        options_(options),
        run_{.ranks = std::vector<RankRecord>(hosts.size()),
             .timeout = options.timeout,
             .watcher = launch.watch(mode)},
        hub_(run_, options.trace) {
    static int64_t runs = 0;
    folder_ = fs::path(containment_.shared_folder()) / fmt::format("run-{}", runs++);
  }
  ScriptRun(const ScriptRun&) = delete;
  ScriptRun& operator=(const ScriptRun&) = delete;

  ~ScriptRun() {
    enclosure_->end();
    // In case the system lets us trace nothing.
    for (const Rank& rank : ranks_) {
      if (rank.process.pid > 0) ::kill(-rank.process.pid, SIGKILL);
    }
    containment_.remember_denials(*enclosure_);
    for (size_t rank = 0; rank < ranks_.size(); ++rank) {
      if (ranks_[rank].process.pid > 0) hosts_[rank]->dismiss(ranks_[rank].process.pid);
    }
    remove_tree(folder_);
  }

  Run run(Json& needs) && {
    start();
    for (auto next_look = after(kWatchSeconds); needs_.is_null() && !is_over_;) {
      const bool any_waits = run_.any(Ending::kWaiting);
      if (auto event =
              Peer::wait(listened_, any_waits ? std::min(next_look, next_step_) : next_look))
        hear(event->index, event->message);
      const bool any_running = run_.any(Ending::kHung);
      if (!any_running || Clock::now() >= next_step_) step(any_running);
      if (Clock::now() < next_look) continue;
      look();
      next_look = after(kWatchSeconds);
    }
    if (!containment_.review(*enclosure_, run_) && needs_.is_null()) needs_ = Json::object();
    // Calls that cannot meet are not due to a denial after which the ranks went on together.
    if (run_.mismatch && !run_.culprit) {
      Names& obstacles = run_.obstacles;
      obstacles.erase(obstacles.begin(),
                      obstacles.begin() + std::min(survived_, std::ssize(obstacles)));
    }
    needs = std::move(needs_);
    if (needs.is_null()) conclude();
    return std::move(run_);
  }

 private:
  struct Rank {
    RankProcess process;
    Activity activity;
    int64_t bytes_at_start;
    bool has_polled = false;  // the hub or a file, since the last look
    Names stack;
  };

  fs::path stack_file(size_t rank) const { return folder_ / fmt::format("stack-{}", rank); }

  void start() {
    const size_t world = hosts_.size();
    const size_t local = world / launch_.nodes;
    fs::create_directory(folder_);
    Names temporary;
    for (int64_t node = 0; node < launch_.nodes; ++node)
      temporary.push_back(containment_.temporary_folder(node));
    View view = containment_.view_for_a_run(enclosure_);
    for (size_t rank = 0; rank < world; ++rank) {
      const auto node = static_cast<int64_t>(rank / local);
      if (node > 0 && rank % local == 0 && !launch_.shares_files)
        view.disk = containment_.new_disk();
      view.host_name = containment_.host_name(node);
      RankProcess process = hosts_[rank]->fork({{"rank", rank},
                                                {"world", world},
                                                {"local_world", local},
                                                {"backend", is_simulated_ ? "sim" : job_.backend},
                                                {"folder", folder_.string()},
                                                {"tmp", temporary[node]},
                                                {"stack_file", stack_file(rank).string()},
                                                {"stack_signal", stack_signal()},
                                                {"seed", job_.rng_seed + rank},
                                                {"trace", options_.trace},
                                                {"poison", options_.poison},
                                                {"task", job_.tasks[rank]}},
                                               std::make_shared<View>(view));
      const pid_t pid = process.pid;
      ranks_.push_back(
          {std::move(process), Activity(pid, hosts_[rank]->tracer()), resident_bytes(pid)});
    }
    for (Rank& rank : ranks_) listened_.push_back(&rank.process.peer);
    progressed_ = Clock::now();
  }

  void hear(size_t index, std::optional<Json>& message) {
    const auto rank = static_cast<int>(index);
    const std::string type = message ? message->value("type", "") : "";
    if (type == "seen") {
      run_.watcher->saw(rank, *message);
      if (!message->contains("again")) progressed_ = Clock::now();
    } else if (type == "polls") {
      ranks_[rank].has_polled = is_polled_for_ = true;
    } else if (type == "held") {
      held_[index] = message->at("is_last");
      is_polled_for_ = false;
      if (held_.size() > 1) let_go();
    } else if (type == "variable") {
      note_secret(message->value("name", ""), message->value("value", ""));
    } else if (type == "needs") {
      needs_ = *std::move(message);
    } else if (type == "wait") {
      hub_.receive(rank, *message);
      ranks_[rank].has_polled = true;
      run_.ranks[rank].ending = Ending::kWaiting;
    } else {
      end(rank, message);
    }
  }

  void end(int rank, std::optional<Json>& message) {
    weigh();
    listened_[rank] = nullptr;
    RankRecord& record = run_.ranks[rank];
    if (message) {
      hub_.receive(rank, *message);
      ranks_[rank].stack = message->value("stack", Names());
      run_.was_cut = run_.was_cut || message->contains("cut");
      record_ending(*message, rank, run_);
    } else {
      Json silence = Json::object();
      hub_.receive(rank, silence);
      record.ending = Ending::kCrashed;
      record.error = hosts_[rank]->reap(std::exchange(ranks_[rank].process.pid, 0));
      record.detail = last_output(ranks_[rank].process.peer.output());
      if (record.error == "exit(0)") record = {Ending::kReturned};
    }
    progressed_ = Clock::now();
    if (record.ending == Ending::kReturned) return;
    if (!run_.culprit) failed_ = Clock::now();
    // Which simulated rank fails first is chance. On Gloo, the others raise once a rank has died.
    const bool is_cause =
        !run_.culprit || (is_simulated_ ? rank < *run_.culprit : record.ending == Ending::kCrashed);
    if (is_cause) run_.culprit = rank;
  }

  void step(bool any_running) {
    next_step_ = after(kStepSeconds);
    if (!is_simulated_) {
      is_over_ = !any_running;
      return;
    }
    const auto replies = hub_.step(any_running);
    for (const auto& [rank, reply] : replies) {
      ranks_[rank].process.peer.channel().post(reply);
      run_.ranks[rank].ending = Ending::kHung;
      if (reply.at("results").empty()) continue;
      progressed_ = Clock::now();
      survived_ = std::ssize(enclosure_->denials());
    }
    if (run_.mismatch && !failed_) failed_ = Clock::now();
    is_over_ = (replies.empty() && !any_running) || !run_.unmodelled.empty();
    const auto running = std::ranges::count(run_.ranks, Ending::kHung, &RankRecord::ending);
    const auto is_running = [&](const auto& each) {
      return run_.ranks[each.first].ending == Ending::kHung;
    };
    if (!held_.empty() && running == 1 && std::ranges::all_of(held_, is_running)) let_go();
  }

  // Both ranks of a race stop before their uses, so that neither decides whether the other gets
  // there. One goes on as soon as the other has stopped, and that one last, when nothing else
  // moves.
  void let_go() {
    const auto first = std::ranges::min_element(held_, {}, [](auto each) { return each.second; });
    std::ofstream(folder_ / fmt::format("go-{}", first->first)).put('\n');
    held_.erase(first);
    progressed_ = Clock::now();
  }

  void weigh() {
    int64_t total = 0;
    for (const Rank& rank : ranks_) {
      const pid_t pid = rank.process.pid;
      run_.peak_bytes = std::max(run_.peak_bytes, peak_bytes(pid) - rank.bytes_at_start);
      total += std::max<int64_t>(0, resident_bytes(pid) - rank.bytes_at_start);
    }
    run_.out_of_memory = run_.out_of_memory || total > memory_limit_;
  }

  void look() {
    enclosure_->require_nothing_forbidden();
    weigh();
    if (is_copying()) progressed_ = Clock::now();
    for (size_t index = 0; index < ranks_.size(); ++index) {
      Rank& rank = ranks_[index];
      const bool is_working = listened_[index] != nullptr && rank.activity.is_working();
      if (!std::exchange(rank.has_polled, false) && is_working && !held_.contains(index))
        progressed_ = Clock::now();
    }
    if (options_.on_step) options_.on_step(run_.watcher->steps(0));
    const double idle = seconds_since(progressed_);
    if (!held_.empty()) {
      const double patience = is_polled_for_  ? kPolledSeconds
                              : is_simulated_ ? options_.timeout / 2
                                              : kRealHoldSeconds;
      if (idle > patience) let_go();
      return;
    }
    const double wind_down = is_simulated_ ? kWindDownSeconds : kRealWindDownSeconds;
    is_over_ = is_over_ || run_.out_of_memory || idle > options_.timeout ||
               ((failed_ || run_.was_cut) && idle > wind_down) ||
               (failed_ && seconds_since(*failed_) > options_.timeout);
  }

  // A rank that has not ended writes its stack on a signal, and one that crashed has done so.
  void conclude() {
    hub_.write_ranks();
    run_.watcher->end();
    for (size_t index = 0; index < ranks_.size(); ++index) {
      Rank& rank = ranks_[index];
      RankRecord& record = run_.ranks[index];
      if (listened_[index] != nullptr) ::kill(rank.process.pid, stack_signal());
      for (int tries = 0; rank.stack.empty() && tries < 20; ++tries) {
        if (record.ending == Ending::kReturned || record.ending == Ending::kRaised) break;
        Peer::wait({}, after(0.01));
        rank.stack = hosts_[index]->stack_in(text_of(stack_file(index)));
      }
      if (record.where.empty() && !rank.stack.empty()) record.where = rank.stack.back();
      const std::string output = masked(rank.process.peer.output());
      record.trail = {rank.stack, run_.watcher->steps(static_cast<int>(index)),
                      output.substr(output.size() - std::min(output.size(), kMaxOutputBytes))};
    }
  }

  const std::vector<Host*>& hosts_;
  Containment& containment_;
  std::shared_ptr<Enclosure> enclosure_ = std::make_shared<Enclosure>();
  ptrdiff_t survived_ = 0;  // of its denials, those before the last calls that met
  const Job& job_;
  const Launch& launch_;
  bool is_simulated_;
  const RunOptions& options_;
  int64_t memory_limit_ = script_memory_limit();
  Run run_;
  Hub hub_;
  fs::path folder_;
  std::vector<Rank> ranks_;
  std::vector<Peer*> listened_;  // null for a rank that has ended
  Json needs_;
  bool is_over_ = false;
  Clock::time_point progressed_;
  Clock::time_point next_step_;
  std::optional<Clock::time_point> failed_;
  std::map<size_t, bool> held_;  // by rank: whether it is to go on last
  bool is_polled_for_ = false;
};

}  // namespace

Run run_script(const std::vector<Host*>& hosts, const Job& job, Mode mode,
               const RunOptions& options, Json& needs) {
  if (!job.launch) throw std::logic_error("the job is no script's");
  return ScriptRun(hosts, job, *job.launch, mode, options).run(needs);
}

}  // namespace rankcheck::harness
