#include <fmt/format.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/ranks/time_limits.h>
#include <rankcheck/harness/ranks/watchdog.h>
#include <rankcheck/harness/sim/hub.h>

#include <thread>

namespace rankcheck::harness {
namespace {

constexpr double kStepSeconds = 0.02;
constexpr double kWatchSeconds = 0.1;
constexpr double kLongestTurnSeconds = 0.5;
constexpr double kUnwindSeconds = 5;
constexpr size_t kMaxOutputBytes = 4000;
constexpr size_t kMaxErrorBytes = 2400;

// Of the processes that have been one rank, one after another.
Json merged_lines(Json all, const Json& more) {
  if (all.is_null()) return more;
  for (const auto& [state, files] : more.items()) {
    for (const auto& [file, numbers] : files.items()) {
      for (const Json& number : numbers) all[state][file].push_back(number);
    }
  }
  return all;
}

// Hands out a job's tasks. The ranks of a large job take turns, a few at a time, so that each uses
// the memory that the one before gave back. A turn ends when the rank waits in a call or has ended.
// It also ends after a silence, since a rank may be waiting for another by means of its own.
class Turns {
 public:
  Turns(Pool& pool, const Job& job, const RunOptions& options)
      : pool_(pool),
        job_(job),
        options_(options),
        silence_(std::min(kLongestTurnSeconds, options.timeout / 4 / job.tasks.size())) {
    if (job.launch || pool.announced > 0) next_ = pool.size();
    if (pool.announced > 0) --pool.announced;
    const bool is_large = pool.is_simulated() && job.patience > 1;
    start(is_large ? std::max(1U, std::thread::hardware_concurrency()) : pool.size());
  }

  void advance(bool has_heard) {
    start(has_heard ? 1 : static_cast<size_t>(seconds_since(last_) / silence_));
  }

 private:
  void start(size_t count) {
    for (; count > 0 && next_ < pool_.size(); --count, ++next_) {
      pool_.hand_out(std::array{&job_}, options_, next_);
      last_ = Clock::now();
    }
  }

  Pool& pool_;
  const Job& job_;
  const RunOptions& options_;
  double silence_;
  size_t next_ = 0;
  Clock::time_point last_;
};

// While a rank runs, its record says that it hangs, which is what stands if the run is ended then.
class JobRun {
 public:
  JobRun(Pool& pool, const Job& job, const RunOptions& options)
      : pool_(pool),
        launch_(job.launch),
        options_(options),
        run_{.ranks = std::vector<RankRecord>(pool.size()), .timeout = options.timeout},
        hub_(std::make_unique<Hub>(run_, options.trace)),
        holds_(pool.folder()),
        turns_(pool, job, options),
        watchdog_(launch_ ? watch_idleness(pool, run_, holds_)
                          : watch_deadline(pool, run_, options.at_once)),
        limits_(pool, run_, options),
        heard_(pool.size(), true) {
    if (launch_) run_.watcher = launch_->watch(pool.is_simulated() ? Mode::kSim : Mode::kReal);
  }

  Run run() && {
    try {
      follow();
    } catch (Interrupted& interrupted) {
      if (launch_) despite_interrupt([&] { account_for(interrupted); });
      throw;
    }
    conclude();
    return std::move(run_);
  }

 private:
  void follow() {
    while (!is_over_) {
      // Tasks wait for each other only in the hub, which so moves only when none is running. That
      // makes their runs deterministic. Programs may also wait on a file or a lock.
      const bool steps_early = launch_ && run_.any(Ending::kWaiting);
      auto event = pool_.wait(heard_, steps_early ? std::min(next_look_, next_step_) : next_look_);
      turns_.advance(event.has_value());
      if (event) hear(event->index, event->message);
      if (!pool_.needs.is_null()) break;
      const bool any_running = run_.any(Ending::kHung);
      if (!any_running || (launch_ && Clock::now() >= next_step_)) step(any_running);
      if (!is_over_ && Clock::now() >= next_look_) look(!event);
    }
  }

  void account_for(Interrupted& interrupted) {
    interrupted.since_a_step = limits_.since_a_step();
    const auto found = pool_.locate(ranks_in({Ending::kHung, Ending::kWaiting}));
    for (size_t rank = 0; rank < pool_.size(); ++rank) {
      if (!pool_.has(rank)) {
        interrupted.whereabouts.push_back(fmt::format("rank {} had not started yet", rank));
        continue;
      }
      const std::string& where = found[rank].where;
      const std::string last = last_line(pool_.peer(rank).output());
      interrupted.whereabouts.push_back(
          fmt::format("rank {} {} after {}{}", rank,
                      where.empty() ? "was in no line of the script" : "was at " + where,
                      counted(run_.watcher->steps(static_cast<int>(rank)), "step"),
                      last.empty() ? "" : ", and had last printed: " + last));
    }
  }

  // A command's next group takes the places of one that has ended, and comes after all of it.
  void begin_again() {
    hub_ = std::make_unique<Hub>(run_, options_.trace);
    std::vector<Watcher::Party> all;
    for (int rank = 0; rank < std::ssize(run_.ranks); ++rank) {
      run_.ranks[rank].ending = Ending::kHung;
      all.push_back({rank, seen_[rank], true, true});
    }
    run_.watcher->met(all);
  }

  void hear(size_t rank, std::optional<Json>& message) {
    if (!message) return end_in_silence(rank);
    const auto& type = (*message)["type"].get_ref<const std::string&>();
    if (type == "wait") {
      hub_->receive(static_cast<int>(rank), *message);
      run_.ranks[rank].ending = Ending::kWaiting;
      watchdog_->note(Watchdog::kWaits, rank);
      // Only a program's other threads may have something to tell meanwhile.
      heard_[rank] = launch_.has_value();
      const auto patience = message->find("patience");
      limits_.note_wait(
          rank, patience != message->end() ? std::optional(patience->get<double>()) : std::nullopt);
    } else if (type == "seen") {
      run_.watcher->saw(static_cast<int>(rank), *message);
      ++seen_[rank];
      if (message->at("is_news") == true) watchdog_->note(Watchdog::kProgress, rank);
    } else if (type == "polls") {
      watchdog_->note(Watchdog::kPolls, rank);
    } else if (type == "fired") {
      run_.fired.insert(message->at("number").get<size_t>());
    } else if (type == "held") {
      holds_.add(message->at("number"), rank, std::ssize(message->value("launches", Ints(1))));
      watchdog_->note(Watchdog::kHeld, rank);
    } else if (type == "begins") {
      begin_again();
    } else if (type == "blind") {
      run_.blind.emplace(message->at("topic"), message->at("message"));
    } else if (type == "pretence") {
      if (message->contains("obstacle")) note_unpretended(message->at("obstacle"));
      if (message->contains("stand_in")) run_.stand_ins.insert(message->at("stand_in"));
    } else if (type == "needs") {
      pool_.needs = *std::move(message);
    } else if (type == "broken") {
      throw ProtocolError(message->value("message", ""));
    } else {
      end(rank, *message);
    }
  }

  void note_unpretended(const std::string& what) {
    if (!contains(run_.unpretended, what)) run_.unpretended.push_back(what);
  }

  void end(size_t rank, Json& message) {
    hub_->receive(static_cast<int>(rank), message);
    RankRecord& record = run_.ranks[rank];
    Json lines = launch_ ? merged_lines(std::move(record.lines), message["lines"])
                         : std::move(message["lines"]);
    record = {message["type"] == "returned" ? Ending::kReturned : Ending::kRaised,
              std::move(message["result"]), message.value("error", ""),
              excerpt(message.value("message", ""), kMaxErrorBytes), message.value("where", "")};
    record.deliberate = message.contains("deliberate");
    record.lines = std::move(lines);
    if (launch_)
      record.trail = {.stack = message.value("stack", Names()),
                      .traceback = message.value("traceback", "")};
    if (message.contains("unpretended")) unpretended_[rank] = message["unpretended"];
    if (message.contains("retire")) pool_.usable = false;
    run_.was_cut = run_.was_cut || message.contains("cut");
    note_ending(rank);
  }

  void end_in_silence(size_t rank) {
    Json nothing = Json::object();
    hub_->receive(static_cast<int>(rank), nothing);
    // A program may end its own process, and a task may not.
    if (pool_.reap(rank, run_.ranks[rank]) && launch_) run_.ranks[rank] = {Ending::kReturned};
    note_ending(rank);
  }

  void note_ending(size_t index) {
    const auto rank = static_cast<int>(index);
    heard_[rank] = false;
    watchdog_->note(Watchdog::kEnds, rank);
    const Ending ending = run_.ranks[rank].ending;
    if (ending == Ending::kReturned) return;
    watchdog_->note(Watchdog::kFails, rank);
    if (pool_.is_simulated()) {
      // Which of them is heard first is chance. Tasks' ranks are blamed at the next step.
      lowest_failed_ = std::min(rank, lowest_failed_.value_or(rank));
      if (launch_) run_.culprit = lowest_failed_;
      return;
    }
    // The others get one more look's time to end by themselves.
    if (!run_.culprit) next_look_ = after(kWatchSeconds);
    // They raise when a rank dies, and may be heard first.
    if (!run_.culprit ||
        (ending == Ending::kCrashed && run_.ranks[*run_.culprit].ending == Ending::kRaised))
      run_.culprit = rank;
  }

  bool goes_on() const {
    return !run_.culprit && !run_.mismatch && !run_.was_cut && !run_.any(Ending::kWaiting) &&
           pool_.goes_on();
  }

  void step(bool any_running) {
    next_step_ = after(kStepSeconds);
    if (!run_.culprit) run_.culprit = lowest_failed_;
    if (!pool_.is_simulated() || (run_.any(Ending::kWaiting) && watchdog_->is_too_late())) {
      is_over_ = !any_running && !goes_on();
      return;
    }
    const auto replies = hub_->step(any_running);
    for (const auto& [rank, reply] : replies) {
      heard_[rank] = true;
      pool_.peer(rank).channel().post(reply);
      run_.ranks[rank].ending = Ending::kHung;
      watchdog_->note(Watchdog::kRound, rank);
      if (!launch_ || reply.at("results").empty()) continue;
      watchdog_->note(Watchdog::kProgress, rank);
      limits_.note_result(rank);
      denials_survived_ = pool_.enclosure()->denials().size();
    }
    if (run_.mismatch) watchdog_->note(Watchdog::kFails, 0);
    is_over_ = (replies.empty() && !any_running && !goes_on()) || !run_.unmodelled.empty();
    const auto held = holds_.held_rank();
    if (held && run_.ranks[*held].ending == Ending::kHung &&
        std::ranges::count(run_.ranks, Ending::kHung, &RankRecord::ending) == holds_.count_held()) {
      holds_.let_one_go();
      watchdog_->note(Watchdog::kProgress, *held);
    }
  }

  void look(bool is_quiet) {
    const auto began = Clock::now();
    is_over_ =
        watchdog_->must_end(is_quiet) || pool_.is_called_off() || (launch_ && limits_.must_end());
    if (run_.watcher && options_.on_step) options_.on_step(run_.watcher->steps(0));
    // A look at a thousand ranks is slow, and must leave them most of the time.
    next_look_ = after(std::max(kWatchSeconds, 4 * seconds_since(began)));
  }

  void conclude() {
    hub_->write_ranks();
    pool_.conclude(run_);
    if (pool_.enclosure() != nullptr) pool_.review(run_);
    // On a real group, a rank that raised may have left the others' calls half done.
    if (launch_ || !pool_.needs.is_null() || run_.any(Ending::kHung) ||
        (run_.culprit && !pool_.is_simulated()))
      pool_.usable = false;
    if (!pool_.needs.is_null()) return;
    // On Gloo, the errors of the others only follow from the culprit's.
    for (const auto& [rank, what] : unpretended_) {
      if (pool_.is_simulated() || run_.culprit == rank) note_unpretended(what);
    }
    if (launch_) return conclude_launch();
    if (options_.trace) locate_hangs();
    if (options_.trace || !run_.any(Ending::kHung)) abandon();
  }

  std::vector<size_t> ranks_in(const std::set<Ending>& endings) const {
    std::vector<size_t> ranks;
    for (size_t rank = 0; rank < pool_.size(); ++rank) {
      if (endings.contains(run_.ranks[rank].ending)) ranks.push_back(rank);
    }
    return ranks;
  }

  void conclude_launch() {
    run_.watcher->end();
    limits_.conclude();
    // Calls that cannot meet are not due to a denial after which the ranks went on together.
    if (Names& obstacles = run_.obstacles; run_.mismatch && !run_.culprit) {
      const auto survived = static_cast<ptrdiff_t>(std::min(denials_survived_, obstacles.size()));
      obstacles.erase(obstacles.begin(), obstacles.begin() + survived);
    }
    auto found = pool_.locate(ranks_in({Ending::kHung, Ending::kWaiting, Ending::kCrashed}));
    for (size_t rank = 0; rank < pool_.size(); ++rank) {
      RankRecord& record = run_.ranks[rank];
      const Names stack = record.trail ? record.trail->stack : found[rank].stack;
      if (record.where.empty()) record.where = found[rank].where;
      const std::string output = pool_.has(rank) ? masked(pool_.peer(rank).output()) : "";
      record.trail = {stack, run_.watcher->steps(static_cast<int>(rank)),
                      output.substr(output.size() - std::min(output.size(), kMaxOutputBytes)),
                      record.trail.value_or(Trail()).traceback};
    }
  }

  // A rank that waits for a loader's worker is where that worker is.
  void locate_hangs() {
    const std::vector<size_t> hung = ranks_in({Ending::kHung});
    const std::vector<Location> found = pool_.locate(hung);
    for (const size_t rank : hung) {
      const std::string in_fork = pool_.locate_in_forks(rank);
      run_.ranks[rank].where = in_fork.empty() ? found[rank].where : in_fork;
    }
  }

  // Unwinds the ranks that wait for ever, which is much quicker than replacing them.
  void abandon() {
    if (!run_.any(Ending::kWaiting)) return;
    heard_.assign(pool_.size(), false);
    const std::vector<size_t> waiting = ranks_in({Ending::kWaiting});
    for (const size_t rank : waiting) {
      heard_[rank] = true;
      pool_.peer(rank).channel().post({{"type", "abandon"}});
    }
    const auto deadline = after(kUnwindSeconds);
    for (size_t left = waiting.size(); left > 0;) {
      const auto event = pool_.wait(heard_, deadline);
      if (!event || !event->message || event->message->contains("retire")) pool_.usable = false;
      if (!event || !event->message) return;
      const Json& message = *event->message;
      if (message["type"] == "blind" || message["type"] == "pretence") continue;
      run_.ranks[event->index].where = message.value("where", "");
      run_.ranks[event->index].lines = message.value("lines", Json());
      run_.poisoned = run_.poisoned || message.contains("poisoned");
      heard_[event->index] = false;
      --left;
    }
  }

  Pool& pool_;
  const std::optional<Launch>& launch_;
  const RunOptions& options_;
  Run run_;
  std::unique_ptr<Hub> hub_;
  Holds holds_;
  Turns turns_;
  std::unique_ptr<Watchdog> watchdog_;
  TimeLimits limits_;
  std::vector<bool> heard_;         // false for a rank that has nothing to say for now
  Ints seen_ = Ints(pool_.size());  // each rank's events
  bool is_over_ = false;
  Clock::time_point next_look_ = after(kWatchSeconds);
  Clock::time_point next_step_;
  std::optional<int> lowest_failed_;
  std::map<size_t, std::string> unpretended_;  // by rank
  size_t denials_survived_ = 0;                // those before the last calls that met
};

}  // namespace

Run run_job(Pool& pool, const Job& job, const RunOptions& options) {
  return JobRun(pool, job, options).run();
}

}  // namespace rankcheck::harness
