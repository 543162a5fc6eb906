// Internal. The processes of one group. Each keeps its rank and world size for life, as real ones
// do, so a subject may cache them.
#pragma once

#include <rankcheck/harness/model/observation.h>
#include <rankcheck/harness/ranks/host.h>

namespace rankcheck::harness {

// Makes a pool one rank of a group whose other ranks are in other processes' pools.
struct Share {
  Json join = Json::object();  // written over what the rank is told of its place
  // Asked now and then while the pool waits. True ends the wait, as a time-out would.
  std::function<bool()> is_called_off = [] { return false; };
};

class Hub;

class Pool {
 public:
  // Rank r is a fork of hosts[r]. `backend` is "sim", "none", or a real one such as "gloo". The
  // ranks share `folder` with each other, and with those of the subject's other pools.
  Pool(std::vector<Host*> hosts, const std::string& backend, const std::filesystem::path& folder,
       Share share = {});
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  Run run(const Job& job, const RunOptions& options);
  // Gives the ranks the tasks of the next runs at once, so that each goes on to the next without
  // waiting for the others or for us. run() must follow for each, with the same options.
  void announce(std::span<const Job* const> jobs, const RunOptions& options);

  // False once a run has left the processes unfit for another.
  bool usable() const { return usable_; }
  // Whether it could take a job that was not announced.
  bool is_free() const { return usable_ && announced_ == 0; }
  // If not null, the last run was cut short, since the hosts must first do something for all ranks:
  // import a slow "module", or "load" the subject again with a pretended device or backend. If it
  // has neither key, the run was void, and needs only new processes.
  const Json& needs() const { return needs_; }
  size_t size() const { return hosts_.size(); }

 private:
  using Peers = std::vector<Peer*>;
  class Turns;

  void await_ready();
  bool listen(Peers& running, Turns& turns, Run& run, Hub* hub, Clock::time_point deadline);
  void review(Run& run);
  void record_crash(size_t rank, Run& run, const std::string& error = "");
  bool stop_memory_hog(Run& run);
  void locate_hangs(Peers running, Run& run);
  std::string locate_in_workers(size_t rank);
  void abandon(Run& run);
  void stop();

  std::vector<Host*> hosts_;
  Share share_;
  std::shared_ptr<Enclosure> enclosure_;  // if the hosts are contained
  int64_t runs_ = 0;
  Clock::time_point deadline_;  // of the present run
  std::vector<RankProcess> ranks_;
  std::vector<int64_t> bytes_at_start_;
  std::filesystem::path store_;
  int64_t at_once_ = 1;
  size_t announced_ = 0;  // and not yet run
  bool simulated_;
  bool usable_ = true;
  Json needs_;
};

}  // namespace rankcheck::harness
