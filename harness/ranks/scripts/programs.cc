#include <fmt/format.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/ranks/scripts/programs.h>
#include <sys/socket.h>

#include <fstream>
#include <thread>

namespace rankcheck::harness {
namespace {

constexpr double kAttendSeconds = 0.01;
constexpr double kWorkLookSeconds = 0.1;
constexpr double kQuietSeconds = 0.35;
// How long a launcher gets to end the others, once one of its processes lacks a module.
constexpr double kGiveUpSeconds = 1;
// A failure that is older than this is not why the command has ended.
constexpr double kCauseSeconds = 5;
constexpr double kDyingSeconds = 5;
// Each takes as much memory as a real rank's libraries, and no watchdog counts that.
constexpr int64_t kMostWarmHosts = 8;
constexpr size_t kMostUnheard = 200000;

int64_t free_port() {
  const Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET};
  socklen_t size = sizeof address;
  require_done(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size));
  require_done(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size));
  return ntohs(address.sin_port);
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
      door_(site.containment),
      nodes_(site, terms_.launch, enclosure_, door_.address(), !terms_.is_survey) {
  if (!site.setup.command.empty()) {
    command_ = site.starter().fork(site.start_of(terms_.launch.arguments), nodes_.seat(0, ""));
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

Program& Programs::add(std::string name, int64_t node, Json call) {
  Program& program =
      all_.emplace_back(Program{.name = std::move(name), .node = node, .call = std::move(call)});
  for (Program& other : all_) {
    if (program.is_below(other)) program.parent = &other;
  }
  program.journal = folder_ / fmt::format("journal-{}", all_.size());
  const auto taken = site_.ranks_taken.find({terms_.job.tasks.size(), program.name});
  if (taken != site_.ranks_taken.end() && site_.are_names_steady) program.armed_as = taken->second;
  return program;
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
    if (!each.process && !each.status && !is_scouting(each)) start(each);
  }
  for (const auto& interpreter : site_.interpreters.all()) {
    if (interpreter->is_scouted) interpreter->warm();
  }
  if (Clock::now() >= next_look_) look_for_work();
}

bool Programs::is_scouting(const Program& waiting) const {
  if (waiting.interpreter->is_scouted) return false;
  const Program* first = &*std::ranges::find_if(
      all_, [](const Program& each) { return !each.process && !each.status; });
  if (first != &waiting) return true;
  return scout_ != nullptr && !waiting.is_below(*scout_) &&
         ((scout_->is_importing && !scout_->is_silent) || Clock::now() < scouts_until_);
}

Json Programs::interventions_of(size_t rank) const {
  Json own = Json::array();
  const std::vector<Intervention>& all = terms_.launch.interventions;
  for (size_t number = 0; number < all.size(); ++number) {
    if (std::cmp_equal(all[number].rank, rank))
      own.push_back({{"number", number}, {"sort", all[number].sort}, {"point", all[number].point}});
  }
  return own;
}

// All that a process needs to know of its run.
Json Programs::terms_of(Program& program) {
  const Launch& launch = terms_.launch;
  const int64_t offset =
      program.call.is_null()
          ? program.index
          : static_cast<int64_t>(std::hash<std::string>()(program.name) % INT32_MAX);
  return {{"name", program.name},
          {"node", program.node},
          {"gpus", terms_.gpus},
          {"seed", terms_.job.rng_seed + offset},
          {"trace", terms_.options.trace},
          {"poison", terms_.options.poison},
          {"max_steps", launch.max_steps ? Json(*launch.max_steps) : Json()},
          {"interventions", program.armed_as ? interventions_of(*program.armed_as) : Json::array()},
          {"folder", folder_.string()},
          {"door", door_.address()},
          {"journal", program.journal},
          {"tmp", nodes_.temporary_folder(program.node)},
          {"stack_file", program.journal + "-stack"},
          {"stack_signal", stack_signal()},
          {"libraries", program.interpreter->terms()}};
}

void Programs::start(Program& program) {
  const Ints& seeds = terms_.job.hash_seeds;
  const auto index = static_cast<ptrdiff_t>(program.index % std::ssize(seeds));
  const Json& given = program.call.is_null() ? program.call : program.call.at("hash_seed");
  const int64_t seed = given.is_null() ? seeds[index] : given.get<int64_t>();
  const int64_t earlier =
      given.is_null() ? std::count(seeds.begin(), seeds.begin() + index, seed) : index;
  const int64_t copy = index < kMostWarmHosts ? earlier : Interpreter::kBare;
  // The first case needs two hosts at most, and may be the last. More would slow their imports.
  const size_t cores = std::max(2U, std::thread::hardware_concurrency());
  if (given.is_null()) program.interpreter->start_hosts(seeds.size() > 2 ? SIZE_MAX : cores);
  if (scout_ != nullptr && !program.is_below(*scout_)) program.interpreter->warm();
  Host* host = program.interpreter->ready_host(seed, copy);
  if (host == nullptr) return;

  Json join = terms_of(program);
  if (program.call.is_null()) {
    join["stand_ins"] = site_.entrance("").stand_ins;
    Json& variables = join["variables"] = terms_.launch.environments.at(index);
    variables["MASTER_PORT"] = std::to_string(port_);
    variables["TMPDIR"] = join["tmp"];
    join.update({{"rank", index}, {"world", seeds.size()}, {"arguments", terms_.launch.arguments}});
  } else {
    join["process"] = std::move(program.call.at("process"));
    join["is_alone"] = seeds.size() == 1 && site_.layout.ranks.has_value();
  }
  auto [ours, theirs] = socket_pair();
  const std::vector<Descriptor> inherited =
      program.proxy ? program.proxy->channel().take_descriptors() : std::vector<Descriptor>();
  std::vector<int> descriptors = {theirs.get()};
  for (const Descriptor& each : inherited) descriptors.push_back(each.get());
  program.process = std::make_shared<RankProcess>(host->fork(
      std::move(join), nodes_.seat(program.node, program.name, program.journal), descriptors));
  program.pid = program.process->pid;
  program.leash = std::move(ours);
  if (program.proxy) program.proxy->channel().post({{"type", "started"}, {"pid", program.pid}});
  scout_ = &program;
  scouts_until_ = after(kQuietSeconds);
}

void Programs::answer(Door::Call call) {
  Json& message = call.message;
  if (message.at("type") != "starts" && message.at("type") != "forked")
    return answer_stand_in(call);
  Program& program = add(message.at("name"), message.at("node"), message);
  if (message["type"] == "forked") return adopt_fork(program, call.caller);
  note_secrets_in_words(message.at("words").get<Names>());
  for (const auto& [name, value] : message.at("variables").items()) note_secret(name, value);
  const Program* parent = program.parent;
  const Json& named = message.at("rank");
  const bool has_own_rank = !named.is_null() && (parent == nullptr || parent->call.is_null() ||
                                                 parent->call["rank"] != named);
  // A rank may start the others, and join before they have called.
  const auto joined = static_cast<size_t>(std::ranges::count(all_, true, &Program::has_joined));
  const bool is_ranks_own = parent != nullptr && parent->has_joined &&
                            (!command_ || joined % terms_.job.tasks.size() == 0);
  // Of a command that always starts several ranks, one process is the first of them.
  const bool is_spare =
      terms_.job.tasks.size() == 1 && site_.layout.ranks && has_own_rank && named != 0;
  if (is_ranks_own || is_spare) {
    call.caller.channel().post({{"type", is_spare ? "ended" : "unwatched"}, {"status", 0}});
    all_.pop_back();
    return;
  }
  const int64_t position = std::stoll(last_name(program.name));
  program.index =
      has_own_rank ? named.get<int64_t>() : position + (parent != nullptr ? parent->index + 1 : 0);
  program.interpreter = &site_.interpreters.of(message);
  program.proxy = std::move(call.caller);
  // Nobody counts GPUs for ranks without wanting them.
  if (parent != nullptr && parent->has_looked_for_gpu && !parent->rank) ask_for_gpus();
}

void Programs::adopt_fork(Program& program, Peer& caller) {
  if (program.parent == nullptr) throw ProtocolError("a fork of no known process has called");
  program.interpreter = program.parent->interpreter;
  program.is_hosts_child = false;
  program.pid = program.call.at("pid");
  program.call["rank"] = nullptr;
  Json join = terms_of(program);
  join["type"] = "adopted";
  join["seat"] = nodes_.offer(nodes_.seat(program.node, program.name, program.journal));
  auto [peer, ends] = Peer::make_piped();
  auto [ours, theirs] = socket_pair();
  caller.channel().send(join,
                        {ends.channel.get(), ends.output.get(), ends.answers.get(), theirs.get()});
  program.leash = std::move(ours);
  program.process = std::make_shared<RankProcess>(
      RankProcess{std::move(peer), program.pid, program.parent->process->host, join["stack_file"],
                  program.parent->process->bytes_at_start});
  if (program.parent->has_looked_for_gpu && !program.parent->rank) ask_for_gpus();
}

void Programs::ask_for_gpus() {
  if (site_.interpreters.load().value("device", "").empty())
    needs = {{"load", {{"device", "cuda"}, {"asked", true}}}};
}

void Programs::answer_stand_in(Door::Call& call) {
  const Json& asked = call.message;
  Json reply = {{"type", "answer"}};
  if (asked.at("type") == "task") {
    const int64_t node = asked.at("node");
    reply["seat"] = nodes_.offer(nodes_.seat(node, asked.at("name")));
    reply["tmp"] = nodes_.temporary_folder(node);
  } else if (asked.at("type") == "hosts") {
    for (int64_t node = 0; node < asked.at("nodes"); ++node)
      reply["hosts"].push_back(nodes_.host_name(node));
  } else {
    if (asked.at("type") == "gpus") ask_for_gpus();
    has_counted_ = true;
    reply["count"] = terms_.gpus;
    reply["has_gpus"] = site_.interpreters.load().value("device", "") == "cuda";
  }
  call.caller.channel().send(reply);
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
  } else if (type == "looked") {
    program.has_looked_for_gpu = true;
    has_counted_ = has_counted_ || message.at("has_counted") == true;
  } else if (type == "refused") {
    throw UsageError(message.value("message", ""));
  } else if (type == "joins") {
    program.joining = message;
    program.interpreter->is_scouted = true;
    return true;
  } else if (type == "returned" || type == "raised") {
    hear_of_ending(program, message);
    return program.rank.has_value();
  } else if (program.rank) {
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
  if (program.has_failed()) {
    last_failed_ = &program;
    failed_ = Clock::now();
  }
  if (!program.has_failed() || is_stopper || !command_) program.leash.close();
}

std::optional<Programs::Heard> Programs::next_end() {
  for (Program& each : all_) {
    if (!each.is_silent || each.status) continue;
    each.status = site_.containment.is_untraced
                      ? each.process->host->reap(std::exchange(each.pid, 0))
                      : enclosure_->status_of(each.pid);
    if (!each.status) continue;
    // A helper's uses of files count as those of the process that has started it.
    if (!each.rank && each.parent != nullptr)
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

bool Programs::is_starting() const {
  return std::ranges::any_of(all_,
                             [](const Program& each) { return !each.process && !each.status; });
}

bool Programs::is_quiet() const { return quiet_seconds() > kQuietSeconds && !is_starting(); }

void Programs::look_for_work() {
  next_look_ = after(kWorkLookSeconds);
  std::set<pid_t> ranks;
  std::vector<pid_t> others;
  if (command_) others.push_back(command_->pid);
  for (const Program& each : all_) {
    if (each.pid == 0 || each.status) continue;
    if (each.rank) {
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
