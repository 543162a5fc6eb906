#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <c10/util/Type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/compat/gloo.h>
#include <rankcheck/harness/process/keeper.h>
#include <rankcheck/native/rank/host.h>
#include <rankcheck/native/rank/source_line.h>
#include <rankcheck/native/rank/sim_backend.h>
#include <sys/wait.h>
#include <torch/version.h>

#include <csignal>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

namespace rankcheck::native {
namespace {

// The harness has its own clock, and kills a group that hangs.
constexpr std::chrono::hours kGlooTimeout{24};
// Each real group holds threads and sockets.
constexpr size_t kMaxRealGroups = 24;

// The store in which the ranks of a real group meet: a file, or a part of the launcher's.
c10::intrusive_ptr<c10d::Store> open_store(const Json& join) {
  if (!join.contains("launcher")) {
    return c10::make_intrusive<c10d::FileStore>(join.at("store").get<std::string>(), -1);
  }
  const Json& launcher = join["launcher"];
  c10d::TCPStoreOptions options;
  options.port = launcher.at("port");
  options.waitWorkers = false;
  options.timeout = kGlooTimeout;
  return c10::make_intrusive<c10d::PrefixStore>(
      launcher.at("prefix").get<std::string>(),
      c10::make_intrusive<c10d::TCPStore>(launcher.at("address").get<std::string>(), options));
}

// A launched rank gets the launcher's variables back, such as the interface for Gloo.
void set_environment(const Json& variables) {
  for (const auto& [name, value] : variables.items()) {
    ::unsetenv(name.c_str());
    if (value.is_string()) ::setenv(name.c_str(), value.get<std::string>().c_str(), 1);
  }
}

class NativeRank {
 public:
  NativeRank(const NativeSubject& subject, const Json& join)
      : subject_(subject), kind_(join.at("group")), join_(join) {
    set_environment(join.value("environment", Json::object()));
    place_.rank = join.at("rank");
    place_.world = join.at("world");
    place_.group = [this](const Ints& members) -> const BackendPtr& { return group(members); };
  }

  void serve() {
    group({});
    channel_.send({{"type", "ready"}});
    while (const auto request = channel_.receive()) {
      const int64_t seed = request->at("seed");
      at::Generator generator = at::detail::getDefaultCPUGenerator();
      generator.set_current_seed(seed);
      std::srand(seed);
      link_.begin(request->at("trace"), request->at("poison"));
      Json ending = attempt(request->at("task"));
      link_.finish(ending);
      if (kind_ != "sim" && groups_.size() > kMaxRealGroups) ending["retire"] = true;
      channel_.send(ending);
    }
  }

 private:
  Json attempt(const Json& task) {
    Json ending = {{"type", "raised"}, {"error", "an exception"}, {"message", ""}};
    try {
      Json result = subject_.drive(task, place_);
      ending = {{"type", "returned"}};
      ending.emplace("result", std::move(result));
    } catch (const c10::Error& error) {
      ending["error"] = "c10::Error";
      ending["message"] = error.what_without_backtrace();
    } catch (const std::exception& error) {
      ending["error"] = c10::demangle(typeid(error).name());
      ending["message"] = error.what();
    } catch (...) {  // NOLINT(bugprone-empty-catch): `ending` already says all that is known.
    }
    return ending;
  }

  const BackendPtr& group(const Ints& members) {
    const bool is_world = members.empty() || std::ssize(members) == place_.world;
    const auto [entry, is_new] = groups_.try_emplace(is_world ? Ints() : members);
    const auto rank =
        is_world ? place_.rank : std::ranges::find(members, place_.rank) - members.begin();
    const auto size = is_world ? place_.world : std::ssize(members);
    if (!is_new || kind_ == "none" || rank == size) return entry->second;
    if (kind_ == "sim") {
      entry->second = make_sim_backend(link_, rank, size, entry->first);
    } else {
      const auto store = c10::make_intrusive<c10d::PrefixStore>(
          fmt::to_string(fmt::join(entry->first, ",")), open_store(join_));
      entry->second = compat::make_gloo(store, rank, size, kGlooTimeout,
                                        join_.contains("launcher") ? "" : "lo");
    }
    return entry->second;
  }

  const NativeSubject& subject_;
  std::string kind_;
  const Json& join_;
  Rank place_;
  Channel channel_{Descriptor(kChannelFd)};
  SimLink link_{channel_};
  std::map<Ints, BackendPtr> groups_;
};

pid_t fork_rank(const NativeSubject& subject, const Json& join,
                const std::vector<Descriptor>& ends) {
  const pid_t pid = ::fork();
  if (pid != 0) {
    if (pid > 0) ::setpgid(pid, pid);
    return pid;
  }
  ::setpgid(0, 0);
  adopt_descriptors(ends.at(0).get(), ends.at(1).get());
  print_stack_on_signals();
  NativeRank rank(subject, join);
  rank.serve();
  ::_exit(0);
}

}  // namespace

void serve_native(const NativeSubject& subject) {
  at::set_num_threads(1);
  Channel control{Descriptor(kChannelFd)};
  while (const auto request = control.receive()) {
    const std::string type = request->at("type");
    if (type == "load") {
      Json description = subject.description;
      if (!description.contains("versions")) description["versions"] = {{"torch", TORCH_VERSION}};
      control.send({{"type", "loaded"}, {"description", description}});
    } else if (type == "fork") {
      const pid_t pid = fork_rank(subject, request->at("join"), control.take_descriptors());
      control.send({{"type", "forked"}, {"pid", pid}});
    } else if (type == "reap" || type == "dismiss") {
      const pid_t pid = request->at("pid");
      int status = 0;
      ::kill(-pid, SIGKILL);
      ::kill(pid, SIGKILL);
      ::waitpid(pid, &status, 0);
      if (type == "reap") control.send({{"type", "reaped"}, {"status", status}});
    } else {
      control.send({{"type", "located"}, {"where", source_line_in(request->at("output"))}});
    }
  }
}

}  // namespace rankcheck::native
