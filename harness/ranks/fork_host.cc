#include <cxxabi.h>
#include <rankcheck/harness/containment/entry.h>
#include <rankcheck/harness/process/keeper.h>
#include <rankcheck/harness/ranks/fork_host.h>
#include <sys/wait.h>

#include <csignal>

namespace rankcheck::harness {
namespace {

pid_t fork_rank(const Loaded& loaded, const Json& join, const std::vector<Descriptor>& ends) {
  const pid_t pid = ::fork();
  if (pid != 0) {
    if (pid > 0) ::setpgid(pid, pid);
    return pid;
  }
  ::setpgid(0, 0);
  adopt_descriptors(ends.at(0).get(), ends.at(1).get(), ends.at(2).get());
  // The harness asks a rank that hangs for its stack, and not every rank can print one.
  std::signal(stack_signal(), SIG_IGN);
  Channel harness{Descriptor(kChannelFd), Descriptor(kAnswersFd)};
  loaded.serve_rank(join, harness);
  ::_exit(0);
}

}  // namespace

void serve_as_host(const std::function<Loaded(const Json& request)>& load) {
  Channel control{Descriptor(kChannelFd)};
  Loaded loaded;
  while (const auto request = control.receive()) {
    const std::string type = request->at("type");
    if (type == "load") {
      try {
        if (request->contains("containment")) enter_containment(request->at("containment"));
        loaded = load(*request);
        control.send({{"type", "loaded"}, {"description", loaded.description}});
      } catch (const UsageError& error) {
        control.send({{"type", "refused"}, {"message", error.what()}});
      } catch (const ProtocolError& error) {
        control.send({{"type", "broken"}, {"message", error.what()}});
      } catch (const std::exception& error) {
        // Printed while the channel is open, since the harness reads our output once it closes.
        std::fprintf(stderr, "%s\n", error.what());
        return;
      }
    } else if (type == "fork") {
      const pid_t pid = fork_rank(loaded, request->at("join"), control.take_descriptors());
      control.send({{"type", "forked"}, {"pid", pid}});
    } else if (type == "reap" || type == "dismiss") {
      const pid_t pid = request->at("pid");
      int status = 0;
      ::kill(-pid, SIGKILL);
      ::kill(pid, SIGKILL);
      ::waitpid(pid, &status, 0);
      if (type == "reap") control.send({{"type", "reaped"}, {"status", status}});
    } else {
      const std::string where = loaded.locate ? loaded.locate(request->at("output")) : "";
      control.send({{"type", "located"}, {"where", where}});
    }
  }
}

Json attempt(const std::function<Json()>& task) {
  try {
    Json ending;
    ending.emplace("type", "returned");
    ending.emplace("result", task());
    return ending;
  } catch (const Raised& error) {
    return {{"type", "raised"}, {"error", error.name}, {"message", error.what()}};
  } catch (const std::exception& error) {
    const std::unique_ptr<char, void (*)(void*)> type(
        abi::__cxa_demangle(typeid(error).name(), nullptr, nullptr, nullptr), std::free);
    return {{"type", "raised"},
            {"error", type ? type.get() : "an exception"},
            {"message", error.what()}};
  } catch (...) {
    return {{"type", "raised"}, {"error", "an exception"}, {"message", ""}};
  }
}

}  // namespace rankcheck::harness
