// When a program may start, and the fork that it then is.
#include <rankcheck/harness/ranks/scripts/programs.h>

#include <thread>

namespace rankcheck::harness {
namespace {

// Each takes as much memory as a real rank's libraries, and no watchdog counts that.
constexpr int64_t kMostWarmHosts = 8;

}  // namespace

bool Programs::is_scouting(const Program& waiting) const {
  if (waiting.interpreter->is_scouted || waiting.is_helper) return false;
  const Program* first = &*std::ranges::find_if(all_, &Program::waits_to_start);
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

bool Programs::is_alone(const Program& program) const {
  return command_ && terms_.job.tasks.size() == 1 && !program.is_helper;
}

// Those that it has from its start, before it is known to be a rank.
Json Programs::first_interventions(const Program& program) const {
  if (program.armed_as || is_alone(program)) return interventions_of(program.armed_as.value_or(0));
  Json holds = Json::array();
  if (program.launches.empty()) return holds;
  for (Json& each : interventions_of(*program.launches.begin())) {
    if (each["sort"] != "hold") continue;
    const std::string line = each["point"].at("line");
    if (!line.ends_with(kInLauncher)) continue;
    each["point"]["line"] = line.substr(0, line.size() - kInLauncher.size());
    holds.push_back(std::move(each));
  }
  return holds;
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
          {"restarts", launch.restarts},
          {"interventions", first_interventions(program)},
          {"folder", folder_.string()},
          {"door", door_.address()},
          {"journal", program.journal},
          {"tmp", nodes_.temporary_folder(program.node)},
          {"stack_file", (folder_ / ("stack-" + std::to_string(++started_))).string()},
          {"is_helper", program.is_helper},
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
  if (program.is_helper) return;
  scout_ = &program;
  scouts_until_ = after(kQuietSeconds);
}

}  // namespace rankcheck::harness
