#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/compat/gloo.h>
#include <rankcheck/native/rank/host.h>
#include <rankcheck/native/rank/sim_link.h>
#include <rankcheck/native/rank/source_line.h>
#include <torch/version.h>

#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

namespace rankcheck::native {
namespace {

using namespace harness;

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
  NativeRank(const NativeSubject& subject, const Json& join, Channel& channel)
      : subject_(subject), backend_(join.at("backend")), join_(join), channel_(channel) {
    set_environment(join.value("environment", Json::object()));
    place_.rank = join.at("rank");
    place_.world = join.at("world");
    place_.group = [this](const Ints& members) -> const BackendPtr& { return group(members); };
  }

  void serve() {
    group({});
    channel_.send({{"type", "ready"}});
    while (const auto request = channel_.receive()) {
      for (const Json& turn : request->at("turns")) {
        link_.begin(request->at("trace"), request->at("poison"));
        take(turn);
      }
    }
  }

 private:
  void take(const Json& turn) {
    const int64_t seed = turn.at("seed");
    at::Generator generator = at::detail::getDefaultCPUGenerator();
    generator.set_current_seed(seed);
    std::srand(seed);
    Json ending = attempt([&] { return drive(turn.at("task")); });
    if (backend_ != "sim" && groups_.size() > kMaxRealGroups) ending["retire"] = true;
    link_.finish(std::move(ending));
  }

  Json drive(const Json& task) {
    try {
      return subject_.drive(task, place_);
    } catch (const c10::Error& error) {
      throw Raised("c10::Error", error.what_without_backtrace());
    }
  }

  const BackendPtr& group(const Ints& members) {
    const bool is_world = members.empty() || std::ssize(members) == place_.world;
    const auto [entry, is_new] = groups_.try_emplace(is_world ? Ints() : members);
    const auto rank =
        is_world ? place_.rank : std::ranges::find(members, place_.rank) - members.begin();
    const auto size = is_world ? place_.world : std::ssize(members);
    if (!is_new || backend_ == "none" || rank == size) return entry->second;
    if (backend_ == "sim") {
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
  std::string backend_;
  const Json& join_;
  Rank place_;
  Channel& channel_;
  SimLink link_{channel_};
  std::map<Ints, BackendPtr> groups_;
};

}  // namespace

Loaded load_native(NativeSubject subject) {
  at::set_num_threads(1);
  Json description = subject.description;
  description["versions"] = {{"torch", TORCH_VERSION}};
  const auto serve_rank = [subject = std::move(subject)](const Json& join, Channel& harness) {
    print_stack_on_signals();
    // It is never destroyed: a real group would wait for ranks that are gone.
    NativeRank rank(subject, join, harness);
    rank.serve();
    ::_exit(0);
  };
  return {description, serve_rank, source_line_in};
}

Subject in_this_process(std::string name, NativeSubject subject) {
  return {std::move(name), [subject = std::move(subject)] {
            serve_as_host([&](const Json& /*request*/) { return load_native(subject); });
          }};
}

}  // namespace rankcheck::native
