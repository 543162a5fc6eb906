// Internal. The harness's side of a host: the process that has loaded the subject, and forks ranks.
#pragma once

#include <rankcheck/harness/containment/tracer.h>
#include <rankcheck/harness/model/subject.h>
#include <rankcheck/harness/ranks/spare_hosts.h>

#include <mutex>

namespace rankcheck::harness {

class Host;

struct RankProcess {
  Peer peer;
  pid_t pid;
  Host* host;  // that it descends from
  std::filesystem::path stack_file;
  int64_t bytes_at_start = 0;
};

// Where a rank is in the user's code.
struct Location {
  std::string where;
  Names stack;  // all of the user's own lines, from the outermost
};

// The longer a case may take, the longer may the loading of its subject.
inline double load_timeout_for(double timeout) { return 20 + 10 * std::clamp(timeout, 0.0, 1e6); }

class Host {
 public:
  // Returns at once, so that several hosts can load side by side. With `spares`, a Python host
  // takes its process from there, and leaves it there. With `containment`, the subject is loaded
  // and run inside that.
  Host(const Subject& subject, int64_t hash_seed, double load_timeout, SpareHosts* spares = nullptr,
       Containment* containment = nullptr);
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host();

  // What the subject takes, and the "versions" it runs on. Waits for the subject to load, and
  // throws UsageError if it cannot be loaded or bound, or HarnessError if that is our own fault.
  const Json& description();

  // `join` tells the new rank its place: "rank", "world", "backend" and "store". A contained
  // host's rank starts with `view`. It gets the descriptors of its Peer, and then `more`.
  RankProcess fork(Json join, Seat view = nullptr, const std::vector<int>& more = {});
  // Null if it is not contained.
  Containment* containment() const { return containment_; }
  // The thread of ours that handles its ranks' calls; 0 if there is none.
  pid_t tracer() const { return tracer_ ? tracer_->id() : 0; }

  // Imports a module, so that the ranks forked from now on have it.
  void preload(const std::string& module);

  // Has it import a script's libraries, and returns at once.
  void share(const Json& libraries);
  // Whether it has loaded, and has imported all that it was given. It never waits.
  bool is_ready();
  // The modules among those that it should not have imported. No rank may then be forked from it.
  const Names& unfit() const { return unfit_; }

  // Changes part of the "load" request, for a script's host.
  void adapt(const Json& load);

  // Kills a rank with its process group, and returns its status as waitpid gives it.
  int reap(pid_t pid);
  // The same, without waiting to hear how it ended.
  void dismiss(pid_t pid);

  // From a stack that a rank has written. It is empty if that has no line of the subject's.
  Location locate(const std::string& stack);

  const std::filesystem::path& scratch() const { return process_->keeper.scratch(); }

 private:
  void hear_of_loading(std::optional<Peer::Event> event);
  bool hear_of_sharing(Clock::time_point deadline);
  Json ask(const Json& request, const std::vector<int>& descriptors = {});

  std::string name_;
  double load_timeout_;
  SpareHosts* spares_;
  std::string spare_name_;
  std::unique_ptr<HostProcess> process_;
  Containment* containment_;
  std::optional<Tracer> tracer_;
  Json description_;
  Clock::time_point load_by_;
  bool is_loading_ = true;
  bool is_sharing_ = false;
  Names unfit_;
  std::recursive_mutex asking_;  // Pools that run side by side may both have a crash to ask about.
};

}  // namespace rankcheck::harness
