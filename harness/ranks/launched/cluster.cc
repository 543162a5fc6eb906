#include <fmt/format.h>
#include <rankcheck/harness/ranks/launched/cluster.h>
#include <rankcheck/harness/ranks/launched/own_rank.h>

namespace rankcheck::harness {
namespace {

constexpr double kLeastPatienceSeconds = 5;
constexpr double kLookSeconds = 0.2;

}  // namespace

Cluster::Cluster(ClusterOptions options)
    : options_(std::move(options)),
      launcher_(Launcher::take_from_environment()),
      patience_(std::max(kLeastPatienceSeconds, 3 * options_.timeout)),
      relay_(launcher_, options_.relay, patience_, 4 * patience_) {
  // Without it, a subject that asks at import whether there is a GPU spoils CUDA for every fork.
  if (options_.device == "cuda") ::setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1", 0);
}

std::string Cluster::identity(const Kind& kind, const Subject& subject) const {
  std::string text = kind.name + " " + subject.name;
  for (const auto& [name, value] : subject.arguments.items()) {
    text += fmt::format(" --arg {}={}", name, to_text(value));
  }
  if (options_.device != "cpu") text += " --device " + options_.device;
  return options_.backend.empty() ? text : text + " --backend " + options_.backend;
}

void Cluster::follow(const Kind& kind, const Subject& subject, double timeout) {
  if (exit_code_) return;
  LocalRanks local(subject, timeout);
  // Rank 0 waits for each reply, so a message that comes during the work calls it off.
  OwnRank own(launcher_, local, identity(kind, subject), [this] { return relay_.has_message(); });
  while (!exit_code_) {
    if (is_interrupted()) throw Interrupted();
    const auto received = relay_.receive(after(kLookSeconds));
    if (!received) continue;
    const Json& order = received->message;
    const Json& type = order.at("type");
    if (type == "done") return;
    if (type == "lost") throw HarnessError(order.at("message").get<std::string>());
    if (type == "exit") {
      exit_code_ = order.at("code").get<int>();
    } else if (type == "drop") {
      own.drop(order.at("pool"));
    } else if (type != "stop") {
      relay_.send(0, own.obey(order));
    }
  }
}

// torchrun ends all ranks, and the store, as soon as one exits with a failure. So none leaves until
// the report is written and all know the code: "exit" is answered by "bye", and the last by "go".
std::optional<int> Cluster::leave(int exit_code, const Json& error) {
  if (!leads()) return leave_as_follower(error);
  leave_as_leader(exit_code);
  return exit_code;
}

void Cluster::leave_as_leader(int exit_code) {
  std::set<int> awaited;
  for (int rank = 1; rank < world(); ++rank) {
    relay_.send(rank, {{"type", "exit"}, {"code", exit_code}});
    if (!relay_.is_lost(rank)) awaited.insert(rank);
  }
  for (const auto deadline = after(patience_); !awaited.empty();) {
    const auto received = relay_.receive(deadline);
    if (!received) break;
    const Json& type = received->message.at("type");
    if (type == "bye" || type == "lost") awaited.erase(received->from);
  }
  for (int rank = 1; rank < world(); ++rank) relay_.send(rank, {{"type", "go"}});
  relay_.sync();
}

std::optional<int> Cluster::leave_as_follower(const Json& error) {
  const auto depart = [&](Json why) {
    why["message"] = fmt::format("rank {} ({}) {}", launcher_.rank, launcher_.host,
                                 why.at("message").get<std::string>());
    relay_.send(0, why);
  };
  if (!error.is_null()) depart(error);
  // A rank that was told to stop cannot wait for long.
  std::optional<Clock::time_point> deadline;
  for (bool said_bye = false; !deadline || Clock::now() < *deadline;) {
    if (exit_code_ && !std::exchange(said_bye, true)) {
      relay_.send(0, {{"type", "bye"}});
      deadline = after(patience_);
    }
    if (!deadline && is_interrupted()) deadline = after(patience_);
    const auto received = relay_.receive(after(relay_.is_lost(0) ? 0 : kLookSeconds));
    if (!received) {
      if (relay_.is_lost(0)) break;
      continue;
    }
    const Json& type = received->message.at("type");
    if (type == "go") break;
    if (type == "exit") exit_code_ = received->message.at("code").get<int>();
    if (type == "load" && error.is_null()) depart(error_reply("was given fewer checks", true));
  }
  return exit_code_;
}

}  // namespace rankcheck::harness
