#include <fmt/format.h>
#include <rankcheck/harness/containment/entry.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/process/limits.h>
#include <rankcheck/harness/ranks/host.h>

namespace rankcheck::harness {
namespace {

constexpr double kRequestSeconds = 120;
// About as long as a new process takes to import torch.
constexpr double kSecondsToSpare = 1;

constexpr std::array kThreadCounts = {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"};

// A rank gets the user's own values back, for the programs that it starts. Where the user has set
// none, torchrun would set the first.
Json thread_counts_of_a_rank() {
  Json variables;
  for (const char* name : kThreadCounts) {
    const char* value = std::getenv(name);
    variables[name] = value != nullptr           ? Json(value)
                      : name == kThreadCounts[0] ? Json("1")
                                                 : Json();
  }
  return variables;
}

void become_host(const Subject& subject, int64_t hash_seed) {
  // Thread pools do not survive a fork.
  for (const char* name : kThreadCounts) ::setenv(name, "1", 1);
  ::setenv("GLOO_SOCKET_IFNAME", "lo", 1);
  // With DETAIL, DDP itself crashes on Gloo, which is no fault of the subject's.
  ::unsetenv("TORCH_DISTRIBUTED_DEBUG");
  // Torch would write to these as it is imported, which is before the host is contained.
  if (subject.access) {
    ::unsetenv("TORCH_LOGS_OUT");
    ::unsetenv("TORCHINDUCTOR_CACHE_DIR");
  }
  if (subject.is_python) ::setenv("PYTHONHASHSEED", std::to_string(hash_seed).c_str(), 1);
  subject.become_host();
}

}  // namespace

Host::Host(const Subject& subject, int64_t hash_seed, double load_timeout, SpareHosts* spares,
           Containment* containment)
    : name_(subject.name),
      load_timeout_(load_timeout),
      spares_(subject.is_python && !subject.is_foreign ? spares : nullptr),
      spare_name_(to_text({subject.interpreter, hash_seed, subject.load.value("device", ""),
                           subject.load.value("backend", ""),
                           containment != nullptr ? subject.load.value("driver", "") : ""})),
      containment_(containment),
      load_by_(after(load_timeout)) {
  const Json invitation =
      containment_ != nullptr ? tracer_.emplace(*containment_).invitation() : Json();
  if (spares_ != nullptr) process_ = std::move((*spares_)[spare_name_]);
  if (!process_) {
    process_ = std::make_unique<HostProcess>(Peer::make(), [&] {
      if (subject.is_foreign) enter_containment(invitation);
      become_host(subject, hash_seed);
    });
  }
  // The arguments go as text, so that none is taken for part of the protocol.
  Json request = {
      {"type", "load"}, {"subject", subject.name}, {"arguments", to_text(subject.arguments)}};
  request.update(subject.load);
  if (containment_ != nullptr && !subject.is_foreign) request["containment"] = invitation;
  if (spares_ != nullptr) {
    request["is_spared"] = true;
    const std::string folder = std::filesystem::current_path();
    request["folder"] = Json::binary({folder.begin(), folder.end()});
  }
  for (const std::string& module : process_->preloaded) request["preload"][module] = nullptr;
  process_->peer.channel().post(request);
}

// A process that is not soon idle is not worth keeping.
Host::~Host() {
  if (spares_ == nullptr) return;
  try {
    const auto answer = [&] {
      const auto event = Peer::wait({&process_->peer}, after(kSecondsToSpare));
      return event && event->message ? event->message->value("type", "") : "";
    };
    if ((is_loading_ || is_sharing_) && answer().empty()) return;
    process_->peer.channel().post({{"type", "unload"}});
    if (answer() != "unloaded") return;
    for (const auto& entry : std::filesystem::directory_iterator(scratch()))
      std::filesystem::remove_all(entry);
    process_->peer.forget_output();
    (*spares_)[spare_name_] = std::move(process_);
  } catch (...) {
    process_.reset();
  }
}

const Json& Host::description() {
  if (!description_.is_null()) return description_;
  auto event = Peer::wait({&process_->peer}, after(load_timeout_));
  while (!event && is_copying()) event = Peer::wait({&process_->peer}, after(load_timeout_));
  hear_of_loading(std::move(event));
  return description_;
}

void Host::hear_of_loading(std::optional<Peer::Event> event) {
  const auto refuse = [&](const std::string& cause) {
    if (tracer_) containment_->remember_denials(tracer_->enclosure());
    return UsageError(fmt::format("cannot load {}: {}", name_, cause));
  };
  is_loading_ = !event;
  if (tracer_) tracer_->enclosure().require_nothing_forbidden();
  if (!event) {
    throw refuse(fmt::format("it was still loading after {} s; --timeout raises the limit{}",
                             load_timeout_, last_words(process_->peer.output())));
  }
  if (!event->message) throw refuse("its process ended" + last_words(process_->peer.output()));
  const Json& reply = *event->message;
  if (reply["type"] == "broken") throw ProtocolError(reply.value("message", ""));
  if (reply["type"] == "blind")
    throw HarnessError("of a fault in rankcheck itself: " + reply.value("message", ""));
  if (reply["type"] != "loaded") throw refuse(reply.value("message", to_text(reply)));
  if (tracer_) containment_->remember_denials(tracer_->enclosure());
  description_ = reply.at("description");
  for (const std::string& module : reply.value("preloaded", Names()))
    process_->preloaded.insert(module);
}

void Host::share(const Json& libraries) {
  process_->peer.channel().post({{"type", "share"}, {"libraries", libraries}});
  is_sharing_ = true;
}

// False if it is still at it.
bool Host::hear_of_sharing(Clock::time_point deadline) {
  if (!is_sharing_) return true;
  const auto event = Peer::wait({&process_->peer}, deadline);
  if (!event) return false;
  if (!event->message)
    throw HarnessError("the process that imports libraries is gone" +
                       last_words(process_->peer.output()));
  unfit_ = event->message->at("unfit").get<Names>();
  is_sharing_ = false;
  return true;
}

bool Host::is_ready() {
  if (description_.is_null()) {
    auto event = Peer::wait({&process_->peer}, Clock::now());
    if (!event && Clock::now() < load_by_) return false;
    hear_of_loading(std::move(event));
  }
  return hear_of_sharing(Clock::now());
}

Json Host::ask(const Json& request, const std::vector<int>& descriptors) {
  const std::scoped_lock lock(asking_);
  description();
  std::optional<Peer::Event> event;
  if (hear_of_sharing(after(kRequestSeconds))) {
    process_->peer.channel().send(request, descriptors);
    event = Peer::wait({&process_->peer}, after(kRequestSeconds));
  }
  if (!event || !event->message) {
    throw HarnessError("the process that starts ranks is gone" +
                       last_words(process_->peer.output()));
  }
  return *std::move(event->message);
}

RankProcess Host::fork(Json join, Seat view, const std::vector<int>& more) {
  join["environment"].update(thread_counts_of_a_rank());
  const std::scoped_lock lock(asking_);
  description();
  if (tracer_) tracer_->seat_next_fork(std::move(view));
  auto [peer, ends] = Peer::make_piped();
  std::vector<int> descriptors = {ends.channel.get(), ends.output.get(), ends.answers.get()};
  descriptors.insert(descriptors.end(), more.begin(), more.end());
  const pid_t pid = ask({{"type", "fork"}, {"join", join}}, descriptors).at("pid");
  if (pid <= 0) throw HarnessError("the system refused another process for a rank");
  return {std::move(peer), pid, this, join.value("stack_file", ""), resident_bytes(pid)};
}

void Host::preload(const std::string& module) {
  ask({{"type", "preload"}, {"module", module}});
  process_->preloaded.insert(module);
}

void Host::adapt(const Json& load) {
  description_.update(ask({{"type", "adapt"}, {"load", load}}).at("description"));
}

int Host::reap(pid_t pid) { return ask({{"type", "reap"}, {"pid", pid}}).at("status"); }

void Host::dismiss(pid_t pid) {
  const Json request = {{"type", "dismiss"}, {"pid", pid}};
  Channel& channel = process_->peer.channel();
  channel.has_unsent() ? channel.post(request) : channel.send(request);
}

Location Host::locate(const std::string& stack) {
  const Json found = ask({{"type", "locate"}, {"output", stack}});
  return {found.at("where"), found.value("stack", Names())};
}

}  // namespace rankcheck::harness
