#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/ranks/scripts/script_pool.h>

namespace rankcheck::harness {
namespace {

// Longer than the time between two looks at who works.
constexpr double kWorkSeconds = 0.15;
// For how long all else must be idle, before a rank is taken to have gone to the wrong address.
constexpr double kMeetingSeconds = 2;

std::string place_in_words(const Json& joining) {
  return fmt::format("rank {} of {} at {}", to_text(joining.at("rank")),
                     to_text(joining.at("world")), address_in(joining));
}

// By its own variables, and not by any that it has only inherited.
std::optional<size_t> rank_given_to(const Program& program, size_t world) {
  const auto variable = [](const Program* of, const char* name) {
    return of != nullptr && of->call.contains("variables") ? of->call["variables"].value(name, "")
                                                           : "";
  };
  const Json& rank = program.call.at("rank");
  if (variable(&program, "WORLD_SIZE") != std::to_string(world) || rank.is_null() ||
      rank >= world || variable(&program, "RANK") == variable(program.parent, "RANK"))
    return std::nullopt;
  return rank.get<size_t>();
}

}  // namespace

ScriptPool::ScriptPool(Site& site, const Job& job, const Launch& launch, Mode mode,
                       const RunOptions& options)
    : Pool(job.tasks.size(), mode == Mode::kSim ? "sim" : "gloo", site.containment.shared_folder(),
           &site.containment),
      site_(site),
      launch_(launch),
      is_commanded_(!site.setup.command.empty()),
      programs_(
          site,
          {job, launch, site.layout.gpus.value_or(std::ssize(job.tasks) / launch.nodes), options},
          enclosure_, folder()),
      places_(size()) {
  for (Program& each : programs_.all()) places_[each.index].program = &each;
}

// The processes are for Programs to end.
ScriptPool::~ScriptPool() { ranks_.clear(); }

std::optional<Peer::Event> ScriptPool::wait(const std::vector<bool>& /*heard*/,
                                            Clock::time_point deadline) {
  if (events_.empty()) {
    for (Program* each : std::exchange(leaving_, {})) each->leash.close();
  }
  for (const bool went_on = goes_on(); events_.empty();) {
    auto heard = programs_.wait(deadline);
    for (size_t rank = 0; rank < size() && !is_commanded_; ++rank)
      ranks_[rank] = places_[rank].program->process;
    heard ? hear(heard->program, std::move(heard->message)) : attend();
    if (!programs_.needs.is_null()) needs = programs_.needs;
    if (!needs.is_null()) return std::nullopt;
    if (events_.empty() && (Clock::now() >= deadline || went_on != goes_on())) return std::nullopt;
  }
  Peer::Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

void ScriptPool::hear(Program& program, std::optional<Json> message) {
  const std::string type = message ? message->at("type") : "";
  if (type == "joins") return consider(program);
  if (message && !program.rank && !program.launches.empty())
    return pass_on_for_launcher(program, *std::move(message));
  if (type == "seen" && !program.rank && places_[0].program == nullptr) seat(program, 0);
  const size_t rank = program.rank.value_or(0);
  &program == places_[rank].program ? pass_on(rank, std::move(message)) : attend();
}

void ScriptPool::pass_on(size_t rank, std::optional<Json> message) {
  Place& place = places_[rank];
  if (place.has_ended) return;
  const std::string type = message ? message->at("type") : "";
  place.events += type == "seen" ? 1 : 0;
  place.has_ended = !message || type == "returned" || type == "raised";
  // A rank that has failed or was cut stays, or else its launcher would end the others.
  if (type == "returned" && is_commanded_ && !message->contains("cut")) {
    place.steps = message->at("steps");
    leaving_.push_back(place.program);
  }
  events_.push_back({rank, std::move(message)});
}

// Once its first rank is there, the count of that rank's events is the rank's own to keep.
void ScriptPool::pass_on_for_launcher(const Program& launcher, Json message) {
  const size_t first = *launcher.launches.begin();
  if (message["type"] == "seen" && places_[first].program != nullptr) return;
  message["launches"] = launcher.launches;
  for (const char* key : {"line", "where"}) {
    if (message.contains(key)) message[key].get_ref<std::string&>() += kInLauncher;
  }
  pass_on(first, std::move(message));
}

int ScriptPool::end(size_t rank) {
  ranks_[rank]->pid = 0;
  const int status = places_[rank].program->status.value_or(SIGKILL);
  // So a pool ends its idle workers. If the rank was not done, its calls or the command show that.
  return is_commanded_ && status == SIGTERM ? 0 : status;
}

// Any name of this machine may stand for the first node, but a pretended node's is its own.
bool ScriptPool::is_elsewhere(const Json& joining) const {
  if (meeting_.is_null()) return false;
  const auto is_a_node = [&](const Json& host) {
    for (int64_t node = 0; node < launch_.nodes; ++node) {
      if (host == name_of_node(node)) return true;
    }
    return false;
  };
  const Json& host = joining.at("host");
  return joining.at("place") != meeting_.at("place") ||
         (host != meeting_.at("host") && is_a_node(host) && is_a_node(meeting_.at("host")));
}

void ScriptPool::consider(Program& program) {
  const Json& asked = program.joining;
  const bool rests_on_name = !launch_.interventions.empty() ||
                             (program.parent != nullptr && !program.parent->launches.empty());
  if (is_commanded_ && rests_on_name && program.armed_as && asked.at("world") == size() &&
      asked.at("rank") != *program.armed_as) {
    site_.are_names_steady = false;
    needs = Json::object();
    return;
  }
  if (program.rank && asked.at("world") != size()) return programs_.leave_unjudged(program);
  if (program.rank && is_elsewhere(asked)) {
    const std::set both = {place_in_words(meeting_), place_in_words(asked)};
    program.process->peer.channel().post(
        {{"type", "apart"},
         {"message", fmt::format("the ranks name different addresses, so they would never meet: {}",
                                 fmt::join(both, ", and "))}});
    return;
  }
  if (!program.rank) {
    const auto rank = asked.at("rank").get<size_t>();
    const bool is_ours = asked.at("world") == size() && rank < size() && !program.is_helper;
    // A rank that we have started may have replaced itself by another Python.
    const bool is_heir =
        !is_commanded_ && is_ours && program.parent->is_silent && program.parent->rank == rank;
    if (is_heir) {
      seat(program, rank);
      return consider(program);
    }
    if (!is_commanded_ && asked.at("world") > 1 && !program.parent->has_joined &&
        !program.is_helper) {
      needs = {{"starts_ranks", true}};
      return;
    }
    if (const int64_t world = asked.at("world"); world > 1 && !program.is_helper &&
                                                 site_.layout.ranks && size() > 1 &&
                                                 !site_.layout.has_groups_of(world)) {
      needs = {{"group", world}};
      return;
    }
    if (is_commanded_ && is_ours && places_[rank].has_ended) return next_.push_back(&program);
    if (!is_commanded_ || !is_ours || places_[rank].program != nullptr || is_elsewhere(asked)) {
      unjudged_.push_back(&program);
      return programs_.leave_unjudged(program);
    }
    seat(program, rank);
  }
  if (meeting_.is_null()) meeting_ = asked;
  waiting_.push_back(&program);
  attend();
}

void ScriptPool::seat(Program& program, size_t rank) {
  program.rank = rank;
  places_[rank].program = &program;
  ranks_[rank] = program.process;
  if (program.launches.empty()) site_.ranks_taken[{size(), program.name}] = rank;
  program.events_before = places_[rank].events;
  for (Json& message : std::exchange(program.unheard, {})) pass_on(rank, std::move(message));
}

void ScriptPool::admit(Program& program) {
  const size_t rank = program.rank.value_or(0);
  program.has_joined = true;
  program.process->peer.channel().post(
      {{"type", "admitted"},
       {"backend", is_simulated() ? "sim" : "gloo"},
       {"store", (folder() / fmt::format("store-{}", groups_)).string()},
       {"local_world", std::ssize(places_) / launch_.nodes},
       {"events", program.events_before},
       {"steps", places_[rank].steps},
       // What we do to a rank must not make another give up on it.
       {"times_out", launch_.interventions.empty()},
       {"interventions", program.armed_as ? Json::array() : programs_.interventions_of(rank)}});
}

bool ScriptPool::is_forming() const {
  const auto empty = std::ranges::count(places_, nullptr, &Place::program);
  return empty > 0 && empty < std::ssize(places_);
}

void ScriptPool::attend() {
  // Gloo starts the script's own time-out at once.
  if (is_simulated() || !is_starting()) {
    for (Program* each : std::exchange(waiting_, {})) admit(*each);
  }
  if (!is_commanded_) return;
  const auto is_done = [](const Place& place) {
    return place.has_ended && place.program != nullptr && !place.program->has_failed();
  };
  if (!next_.empty() && events_.empty() && std::ranges::all_of(places_, is_done)) {
    ++groups_;
    meeting_ = nullptr;
    for (Place& place : places_) place = {.events = place.events, .steps = place.steps};
    events_.push_back({0, Json{{"type", "begins"}}});
    for (Program* each : std::exchange(next_, {})) consider(*each);
  }
  // One may be held back before it has joined, and the run must know of that.
  for (Program& each : programs_.all()) {
    if (!launch_.interventions.empty() && each.armed_as && each.process && !each.rank &&
        each.ending.is_null() && each.joining.is_null() &&
        places_[*each.armed_as].program == nullptr)
      seat(each, *each.armed_as);
  }
  settle_failures();
  if (programs_.is_all_over()) fill_empty_places();
  if (is_forming() && programs_.quiet_seconds() > kMeetingSeconds) give_up_on_strays();
}

// A process that fails before it joins may have been meant as a rank, or as a step that may fail.
void ScriptPool::settle_failures() {
  const bool is_whole = std::ranges::all_of(places_, &Place::program);
  for (Program* each : programs_.held()) {
    std::optional<size_t> rank = each->armed_as ? each->armed_as : rank_given_to(*each, size());
    if (!each->launches.empty()) rank = *each->launches.begin();
    if (!rank || places_[*rank].program != nullptr) {
      if (!is_whole && !programs_.is_quiet()) continue;
      if (!is_forming()) {
        each->leash.close();
        continue;
      }
      rank = std::ranges::find(places_, nullptr, &Place::program) - places_.begin();
    }
    seat(*each, *rank);
    pass_on(*rank, each->ending);
  }
}

// One that waits for its own rank in another group than the rest can only wait for ever.
void ScriptPool::give_up_on_strays() {
  for (Program* each : unjudged_) {
    const auto rank = each->joining.at("rank").get<size_t>();
    if (each->status || !each->ending.is_null() || each->joining.at("world") != size() ||
        places_[rank].program != nullptr)
      continue;
    Json ending = {{"type", "raised"},
                   {"error", "TimeoutError"},
                   {"where", each->joining.at("where")},
                   {"message", "the ranks never meet: " + absence()}};
    each->unheard.clear();
    seat(*each, rank);
    pass_on(rank, std::move(ending));
  }
}

// The ranks that the command never started share its ending.
void ScriptPool::fill_empty_places() {
  for (size_t rank = 0; rank < size(); ++rank) {
    if (places_[rank].program != nullptr || places_[rank].has_ended) continue;
    Json ending = programs_.first_cause();
    if (ending.is_null()) {
      ending = {{"type", "raised"},
                {"error", describe_status(programs_.command_status().value_or(0))},
                {"message", fmt::format("the command ended without rank {} of {}{}", rank, size(),
                                        last_words(programs_.command_output()))}};
    }
    pass_on(rank, std::move(ending));
  }
}

bool ScriptPool::are_others_working() { return programs_.quiet_seconds() < kWorkSeconds; }

// What the command has left idle in the background is not waited for.
bool ScriptPool::goes_on() const {
  return is_commanded_ && !programs_.is_all_over() &&
         !(programs_.command_status() && programs_.is_quiet() && next_.empty());
}

std::string ScriptPool::absence() {
  Ints absent;
  for (size_t rank = 0; rank < size(); ++rank) {
    if (places_[rank].program == nullptr) absent.push_back(static_cast<int64_t>(rank));
  }
  if (absent.empty() || meeting_.is_null()) return "";
  std::set<std::string> others;
  for (const Program* each : unjudged_) {
    if (!each->status) others.insert("\nanother process waits as " + place_in_words(each->joining));
  }
  return fmt::format("no process came as rank {} to the group at {}{}", fmt::join(absent, " or "),
                     address_in(meeting_), fmt::join(others, ""));
}

void ScriptPool::conclude(Run& run) {
  programs_.nodes().conclude(run);
  for (const Program& each : programs_.all()) {
    if (!each.is_hosts_child && each.parent->status) continue;  // Its parent's time has it.
    run.cpu_seconds += std::max(each.cpu_seconds, each.status ? 0 : cpu_seconds(each.pid));
  }
  run.absence = absence();
  for (size_t rank = 0; rank < size(); ++rank) {
    if (!has(rank) && run.ranks[rank].ending == Ending::kHung)
      run.ranks[rank].detail = "never came";
  }
  for (const Program* each : unjudged_) {
    // Another case is for any other size that the command is known to have.
    const int64_t world = each->joining.at("world");
    if (world > 1 && (world == std::ssize(places_) || !site_.layout.has_groups_of(world)))
      run.unjudged_groups.insert(world);
  }
  if (!is_commanded_ || run.culprit || run.mismatch || run.was_cut || run.expired) return;
  const std::string output = last_words(programs_.command_output()).erase(0, 1);
  if (const int status = programs_.command_status().value_or(0); status != 0) {
    const Json cause = programs_.first_cause();
    run.command = cause.is_null()
                      ? RankRecord{Ending::kCrashed, {}, describe_status(status), output}
                      : RankRecord{Ending::kRaised,
                                   {},
                                   cause.value("error", ""),
                                   "\n" + cause.value("message", ""),
                                   cause.value("where", "")};
  } else if (goes_on() && std::ranges::all_of(places_, &Place::has_ended)) {
    run.command = {.ending = Ending::kHung, .detail = output};
  }
}

}  // namespace rankcheck::harness
