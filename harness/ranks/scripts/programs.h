// Internal. The Python processes of one run, whoever starts them.
//
// Each is a fork of a host, so a whole command can be run again for every job at little cost. No
// launcher is known here: it is one more program, which happens to join no group.
#pragma once

#include <rankcheck/harness/process/activity.h>
#include <rankcheck/harness/ranks/scripts/door.h>
#include <rankcheck/harness/ranks/scripts/nodes.h>
#include <rankcheck/harness/ranks/scripts/program.h>

namespace rankcheck::harness {

class Programs {
 public:
  struct Heard {
    Program& program;
    std::optional<Json> message;  // none: its process has ended
  };
  struct Terms {
    const Job& job;
    const Launch& launch;
    int64_t gpus;  // on a node
    RunOptions options;
    bool is_survey = false;
  };

  // Starts the site's command, or else a program for each of the job's ranks.
  Programs(Site& site, Terms terms, std::shared_ptr<Enclosure> enclosure,
           std::filesystem::path folder);
  Programs(const Programs&) = delete;
  Programs& operator=(const Programs&) = delete;
  ~Programs();

  // What a rank tells, a request to join a group, a lone process's first training, a use of a file
  // by one of several launchers, or the end of a rank. It may return none early. Throws UsageError
  // if a program cannot be checked, and Interrupted past the site's deadline.
  std::optional<Heard> wait(Clock::time_point deadline);
  // If not null, the run is void, as for Pool::needs.
  Json needs;

  std::list<Program>& all() { return all_; }
  const Nodes& nodes() const { return nodes_; }
  Json interventions_of(size_t rank) const;
  // Answers a request to join with a group on Gloo, of which we see nothing.
  void leave_unjudged(Program& program);

  // Whether a process waits for a host or for its turn.
  bool is_starting() const;
  // For how long nothing but ranks has been at work.
  double quiet_seconds() const { return seconds_since(worked_); }
  bool is_quiet() const;
  // Those that have failed without being a rank. They wait, since their launcher would end the
  // others before those have shown what they do.
  std::vector<Program*> held();
  bool has_counted_gpus() const { return has_counted_; }

  // As waitpid gives it; none while the command runs, and if there is none.
  std::optional<int> command_status() const;
  bool is_all_over() const;
  std::string command_output();
  // The ending of the process whose failure the command's follows from; null if there is none.
  Json first_cause() const;

 private:
  static constexpr double kQuietSeconds = 0.35;

  // In callers.cc.
  std::string name_for(const Json& call);
  void answer(Door::Call call);
  void answer_stand_in(Door::Call& call);
  void adopt_fork(Program& program, Peer& caller);
  void ask_for_gpus();
  // In starting.cc.
  bool is_scouting(const Program& waiting) const;
  void start(Program& program);
  // Whether it may be the one process of a command. That need not join a group, so it is known only
  // once it trains, and all others get its interventions too.
  bool is_alone(const Program& program) const;
  Json first_interventions(const Program& program) const;
  Json terms_of(Program& program);

  void attend();
  Program* parent_of(const std::string& name);
  Program& add(std::string name, int64_t node, Json call);
  void recognise(Program& program) const;
  bool hear(Program& program, Json& message);
  void hear_of_ending(Program& program, const Json& message);
  std::optional<Heard> next_end();
  void look_for_work();

  Site& site_;
  Terms terms_;
  std::shared_ptr<Enclosure> enclosure_;
  std::filesystem::path folder_;
  Host* starter_;  // of the command, which readies the disks
  Door door_;
  Nodes nodes_;
  std::optional<RankProcess> command_;
  std::list<Program> all_;
  int64_t port_ = 0;  // of the store that torchrun would serve
  int64_t started_ = 0;
  bool has_counted_ = false;

  // Until some process has joined a group, they start one at a time. The first then imports its
  // libraries alone, and the others find those in their hosts.
  Program* scout_ = nullptr;
  Clock::time_point scouts_until_;

  Program* last_failed_ = nullptr;
  Clock::time_point failed_;
  std::map<std::string, int64_t> unjudged_;  // how often each place in such a group was taken
  std::map<pid_t, Activity> activities_;
  Clock::time_point worked_ = Clock::now();
  Clock::time_point next_attendance_;
  Clock::time_point next_look_;
};

// "127.0.0.1:29500", or the path of a file, from a request to join.
std::string address_in(const Json& joining);

}  // namespace rankcheck::harness
