#include <fmt/format.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/ranks/scripts/programs.h>

#include <fstream>
#include <thread>

namespace rankcheck::harness {
namespace {

constexpr double kAttendSeconds = 0.01;
constexpr double kWorkLookSeconds = 0.1;
// How long a launcher gets to end the others, once one of its processes lacks a module.
constexpr double kGiveUpSeconds = 1;
// A failure that is older than this is not why the command has ended.
constexpr double kCauseSeconds = 5;
constexpr double kDyingSeconds = 5;
constexpr size_t kMostUnheard = 200000;

bool is_about_files(const Json& message) {
  return contains({"file", "written", "lock", "held", "fired", "polls"},
                  message.value("what", message.value("type", "")));
}

}  // namespace

std::string address_in(const Json& joining) {
  const std::string host = joining.at("host");
  const std::string place = joining.at("place");
  return host.empty() ? place : host + ':' + place;
}

Programs::Programs(Site& site, Terms terms, std::shared_ptr<Enclosure> enclosure,
                   std::filesystem::path folder)
    : site_(site),
      terms_(std::move(terms)),
      enclosure_(std::move(enclosure)),
      folder_(std::move(folder)),
      starter_(site.setup.command.empty() ? nullptr : &site.starter()),
      door_(site.containment),
      nodes_(site, terms_.launch, enclosure_, door_.address(), !terms_.is_survey) {
  if (starter_ != nullptr) {
    command_ = starter_->fork(site.start_of(terms_.launch.arguments), nodes_.seat(0, ""));
    command_->peer.stop_hearing();
    return;
  }
  port_ = free_port();
  for (int64_t rank = 0; rank < std::ssize(terms_.job.tasks); ++rank) {
    Program& program = add(fmt::format("rank {}", rank), rank / terms_.gpus, {});
    program.rank = program.armed_as = program.index = rank;
    program.interpreter = &site.interpreters.own();
  }
}

Programs::~Programs() {
  enclosure_->end();
  if (command_) command_->host->dismiss(command_->pid);
  for (const Program& each : all_) {
    if (each.pid == 0 || !each.is_hosts_child) continue;
    ::kill(-each.pid, SIGKILL);
    each.process->host->dismiss(each.pid);
  }
  // The next run may need their ports.
  for (const auto limit = after(kDyingSeconds); !enclosure_->is_empty() && Clock::now() < limit;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

Program* Programs::parent_of(const std::string& name) {
  Program* parent = nullptr;
  for (Program& other : all_) {
    if (other.is_above(name)) parent = &other;
  }
  return parent;
}

Program& Programs::add(std::string name, int64_t node, Json call) {
  Program* parent = parent_of(name);
  Program& program = all_.emplace_back(
      Program{.name = std::move(name), .parent = parent, .node = node, .call = std::move(call)});
  program.journal = folder_ / fmt::format("journal-{}", all_.size());
  if (site_.are_names_steady) recognise(program);
  return program;
}

// By what the process of that name did in earlier runs.
void Programs::recognise(Program& program) const {
  const size_t world = terms_.job.tasks.size();
  std::set<size_t> known;
  for (const auto& [taker, rank] : site_.ranks_taken) {
    if (taker.first != world) continue;
    known.insert(rank);
    if (taker.second == program.name) program.armed_as = rank;
    if (program.is_above(taker.second)) program.launches.insert(rank);
  }
  if (program.armed_as || known.size() < world || program.launches == known)
    program.launches.clear();
}

std::optional<Programs::Heard> Programs::wait(Clock::time_point deadline) {
  if (Clock::now() >= next_attendance_) {
    attend();
    if (auto ended = next_end()) return ended;
    next_attendance_ = after(kAttendSeconds);
  }
  std::vector<Program*> owners;
  std::vector<Peer*> peers;
  for (Program& each : all_) {
    if (!each.process || each.status) continue;
    owners.push_back(&each);
    peers.push_back(&each.process->peer);
  }
  if (command_) peers.push_back(&command_->peer);
  auto event = Peer::wait(peers, std::min(deadline, next_attendance_));
  if (!event) return std::nullopt;
  Program& program = *owners[event->index];
  if (!event->message) {
    program.is_silent = true;
    program.process->peer.stop_hearing();
  } else if (hear(program, *event->message)) {
    return Heard{program, std::move(event->message)};
  }
  return std::nullopt;
}

void Programs::attend() {
  if (Clock::now() >= site_.deadline) throw Interrupted{.is_out_of_time = true};
  while (auto call = door_.next()) answer(*std::move(call));
  for (Program& each : all_) {
    // A launcher that has killed the proxy has meant the program.
    if (each.proxy && Peer::wait({&*each.proxy}, Clock::now())) {
      each.proxy.reset();
      if (each.pid > 0) ::kill(each.pid, SIGKILL);
      if (!each.process) each.status = SIGKILL;
    }
    if (each.waits_to_start() && !is_scouting(each)) start(each);
  }
  for (const auto& interpreter : site_.interpreters.all()) {
    if (interpreter->is_scouted) interpreter->warm();
  }
  if (Clock::now() >= next_look_) look_for_work();
}

// True if the message is for the caller of wait().
bool Programs::hear(Program& program, Json& message) {
  const auto& type = message["type"].get_ref<const std::string&>();
  if (type == "importing" || type == "imported") {
    program.is_importing = type == "importing";
    if (&program == scout_) scouts_until_ = after(kQuietSeconds);
    if (!program.is_importing) program.interpreter->learn(std::move(message));
  } else if (type == "unfit") {
    program.interpreter->leave_to_ranks(message.at("modules").get<Names>());
    needs = Json::object();
  } else if (type == "needs") {
    needs = std::move(message);
  } else if (type == "variable") {
    note_secret(message.value("name", ""), message.value("value", ""));
  } else if (type == "counted") {
    has_counted_ = true;
  } else if (type == "refused") {
    throw UsageError(message.value("message", ""));
  } else if (type == "joins") {
    program.joining = message;
    program.interpreter->is_scouted = true;
    return true;
  } else if (type == "returned" || type == "raised") {
    hear_of_ending(program, message);
    return program.rank.has_value();
  } else if (program.rank || program.is_helper) {
    return program.rank.has_value();
  } else if (!program.launches.empty() && is_about_files(message)) {
    program.is_held = type == "held";
    return true;
  } else if (is_alone(program) && contains({"look", "step", "source"}, message.value("what", ""))) {
    return true;
  } else if (program.unheard.size() < kMostUnheard) {
    program.unheard.push_back(std::move(message));
  } else {
    program.unheard.back() = {{"type", "blind"},
                              {"topic", "files"},
                              {"message", "a rank used too many files before it joined its group"}};
  }
  return false;
}

void Programs::hear_of_ending(Program& program, const Json& message) {
  program.ending = message;
  program.ending["output"] = program.process->peer.output();
  program.cpu_seconds = cpu_seconds(program.pid);
  const bool is_stopper = message.contains("cannot_start") && !program.interpreter->is_scouted;
  if (is_stopper && program.call.is_null()) {
    throw UsageError(fmt::format("{} cannot start: {}", site_.name,
                                 message.at("cannot_start").get<std::string>()));
  }
  if (&program == scout_) scouts_until_ = after(is_stopper ? kGiveUpSeconds : 0);
  if (program.rank) return;
  if (program.has_failed() && !program.is_helper) {
    last_failed_ = &program;
    failed_ = Clock::now();
  }
  if (!program.has_failed() || is_stopper || !command_ || program.is_helper) program.leash.close();
}

std::optional<Programs::Heard> Programs::next_end() {
  for (Program& each : all_) {
    if (!each.is_silent || each.status) continue;
    each.status = site_.containment.is_untraced
                      ? each.process->host->reap(std::exchange(each.pid, 0))
                      : enclosure_->status_of(each.pid);
    if (!each.status) continue;
    // Its uses of files count as those of the process that has started it.
    if (!each.rank && each.parent != nullptr && !each.is_helper)
      std::ofstream(each.parent->journal, std::ios::app) << std::ifstream(each.journal).rdbuf();
    each.unheard.clear();
    if (each.proxy) each.proxy->channel().post({{"type", "ended"}, {"status", *each.status}});
    each.proxy.reset();
    if (each.rank) return Heard{each, std::nullopt};
  }
  return std::nullopt;
}

void Programs::leave_unjudged(Program& program) {
  const Json& asked = program.joining;
  const std::string group =
      fmt::format("{} {}", to_text(asked.at("place")), to_text(asked.at("world")));
  const int64_t round = unjudged_[fmt::format("{} {}", group, to_text(asked.at("rank")))]++;
  const auto store = folder_ / fmt::format("store-{}-{}", std::hash<std::string>()(group), round);
  program.process->peer.channel().post({{"type", "unjudged"}, {"store", store.string()}});
}

bool Programs::is_starting() const { return std::ranges::any_of(all_, &Program::waits_to_start); }

bool Programs::is_quiet() const { return quiet_seconds() > kQuietSeconds && !is_starting(); }

void Programs::look_for_work() {
  next_look_ = after(kWorkLookSeconds);
  std::set<pid_t> ranks;
  std::vector<pid_t> others;
  if (command_) others.push_back(command_->pid);
  for (const Program& each : all_) {
    if (each.pid == 0 || each.status) continue;
    if (each.rank || each.is_held) {
      ranks.insert(each.pid);
    } else {
      others.push_back(each.pid);
    }
  }
  bool is_any = is_starting();
  for (const pid_t pid : others)
    is_any |= activities_.try_emplace(pid, pid).first->second.is_working(ranks);
  if (is_any) worked_ = Clock::now();
}

std::vector<Program*> Programs::held() {
  std::vector<Program*> found;
  for (Program& each : all_) {
    if (each.has_failed() && !each.rank && each.leash && !each.status) found.push_back(&each);
  }
  return found;
}

std::optional<int> Programs::command_status() const {
  return command_ ? enclosure_->status_of(command_->pid) : std::nullopt;
}

// A command may well leave its ranks running in the background.
bool Programs::is_all_over() const { return command_status() && enclosure_->is_empty(); }

std::string Programs::command_output() { return command_ ? masked(command_->peer.output()) : ""; }

Json Programs::first_cause() const {
  if (last_failed_ == nullptr || seconds_since(failed_) > kCauseSeconds) return {};
  const Program* cause = last_failed_;
  for (const Program& each : all_) {
    if (each.has_failed() && each.is_below(*cause)) cause = &each;
  }
  return cause->ending;
}

}  // namespace rankcheck::harness
