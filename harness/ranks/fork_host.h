// Internal. The host's side for subjects that need no Python: the counterpart of
// rankcheck._worker.host.
#pragma once

#include <rankcheck/harness/process/channel.h>

#include <functional>

namespace rankcheck::harness {

// A subject that has been loaded.
struct Loaded {
  Json description;
  // Runs in each new rank, with what Host::fork was given. It says "ready" on `harness`, and then
  // answers each "run" until that closes.
  std::function<void(const Json& join, Channel& harness)> serve_rank;
  // The subject's source line in a stack that a rank printed. May be null.
  std::function<std::string(const std::string& output)> locate;
};

// Answers a Host's requests on kChannelFd until it closes. `load` gets the first of them, and may
// throw a UsageError to refuse it.
void serve_as_host(const std::function<Loaded(const Json& request)>& load);

// An exception that a report is to know by another name than its type's.
struct Raised : std::runtime_error {
  Raised(const char* name, const std::string& message) : runtime_error(message), name(name) {}
  const char* name;
};

// The message that ends a task: "returned" with the result of `task`, or "raised".
Json attempt(const std::function<Json()>& task);

}  // namespace rankcheck::harness
