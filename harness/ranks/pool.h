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

class Pool {
 public:
  // Rank r is a fork of hosts[r]. `backend` is "sim", "none", or a real one such as "gloo". The
  // ranks share `scratch` with each other, and with those of the subject's other pools.
  Pool(const std::vector<Host*>& hosts, const std::string& backend,
       const std::filesystem::path& scratch, Share share = {});
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  virtual ~Pool();

  size_t size() const { return ranks_.size(); }
  bool is_simulated() const { return is_simulated_; }
  bool is_called_off() const { return share_.is_called_off(); }
  // A script's rank may come late, or never.
  bool has(size_t rank) const { return ranks_[rank] != nullptr; }
  Peer& peer(size_t rank) { return ranks_[rank]->peer; }
  pid_t pid(size_t rank) const { return has(rank) ? ranks_[rank]->pid : 0; }
  const Host& host(size_t rank) const { return *ranks_[rank]->host; }
  // It goes when the pool does.
  const std::filesystem::path& folder() const { return folder_; }
  // Null if the hosts are not contained.
  const Enclosure* enclosure() const { return enclosure_.get(); }

  // The next message of a rank that is `heard`, or its end; none if there is none in time.
  virtual std::optional<Peer::Event> wait(const std::vector<bool>& heard,
                                          Clock::time_point deadline);
  // These four are for what else a script's run has than its ranks (scripts/script_pool.h).
  virtual bool is_starting() const { return false; }  // we keep a process waiting
  virtual bool are_others_working() { return false; }
  virtual bool goes_on() const { return false; }  // once all ranks have ended well
  virtual void conclude(Run& /*run*/) {}

  // Gives a rank its task of each of these jobs, which it does one after another.
  void hand_out(std::span<const Job* const> jobs, const RunOptions& options, size_t rank);
  // The same for all ranks, so that each goes on to its next task without waiting for the others or
  // for us. run_job must follow for each job, with the same options.
  void announce(std::span<const Job* const> jobs, const RunOptions& options);

  // What a rank has grown by since it started, at the most and now.
  int64_t peak_growth(size_t rank) const;
  int64_t growth(size_t rank) const;

  // Ends a rank, or learns how it has ended by itself. True if it exited with status 0.
  bool reap(size_t rank, RankRecord& record);
  // Asks these ranks where they are. One that has crashed has said so already.
  std::vector<Location> locate(const std::vector<size_t>& ranks);
  // The line of the first of a rank's forks that is in the subject's code; empty if none is.
  std::string locate_in_forks(size_t rank);

  // After a run of contained ranks: notes what they were denied, and whether the run is void.
  void review(Run& run);

  // False once a run has left the processes unfit for another.
  bool usable = true;
  size_t announced = 0;  // jobs that have not been run yet
  // If not null, the last run was cut short, since the hosts must first do something for all ranks:
  // import a slow "module", or "load" the subject again with a pretended device or backend. If it
  // has neither key, the run was void, and needs only new processes.
  Json needs;

 protected:
  // With no ranks yet.
  Pool(size_t size, const std::string& backend, const std::filesystem::path& scratch,
       Containment* containment);
  // Ends the process, and says how it has ended, as waitpid does.
  virtual int end(size_t rank);

  std::shared_ptr<Enclosure> enclosure_;
  std::vector<std::shared_ptr<RankProcess>> ranks_;

 private:
  void await_ready();
  std::string stack_text(size_t rank);

  Containment* containment_;
  Share share_;
  bool is_simulated_;
  std::filesystem::path folder_;
  int64_t runs_ = 0;
};

// "exit(1)" or "SIGSEGV", from what waitpid gives.
std::string describe_status(int status);

// The loop that runs every job, in run_job.cc: it hears the ranks, lets the hub answer them, and
// asks a watchdog whether to go on. Afterwards the pool says whether it is still `usable`, and
// whether it `needs` something first, in which case the run says nothing.
Run run_job(Pool& pool, const Job& job, const RunOptions& options);

}  // namespace rankcheck::harness
