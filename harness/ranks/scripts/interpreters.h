// Internal. The hosts from which a script's processes are forked, and the libraries that they hold.
//
// A process tells of each library that it has had to import, if the import did nothing that could
// differ between ranks (the worker's libraries/). The hosts then import it, once for the check.
#pragma once

#include <rankcheck/harness/ranks/host.h>

namespace rankcheck::harness {

// A command's words and variables travel as bytes, since they need not be UTF-8.
std::string text_of_bytes(const Json& bytes);

// The hosts of one Python. There is one for each hash seed.
class Interpreter {
 public:
  Interpreter(Subject subject, double load_timeout, SpareHosts* spares, Containment& containment);

  // Starts the first so many that the subject is sure to need.
  void start_hosts(size_t most);
  // Starts it if need be. Processes with another `copy` share no random numbers that a library has
  // drawn from the system as it was imported.
  // The copy kBare has no libraries at all.
  static constexpr int64_t kBare = -1;
  Host& host(int64_t hash_seed, int64_t copy = 0);
  // The same, but null until it has every library.
  Host* ready_host(int64_t hash_seed, int64_t copy);
  // Lets the idle hosts import what they lack.
  void warm();

  // For a new process, which repeats part of it in its reports.
  Json terms() const { return {{"round", round_}, {"unfit", unfit_}}; }
  void learn(Json report);
  // These modules have turned out to depend on their rank. All else must be learnt again.
  void leave_to_ranks(const Names& modules);
  void adapt(const Json& load);
  // The hosts that were replaced stay until no process of theirs is needed.
  void end_run() { replaced_.clear(); }

  // Whether some process has got as far as its group, and so has shown what most will import.
  bool is_scouted = false;

 private:
  struct Kept {
    std::unique_ptr<Host> host;
    size_t reports = 0;  // that it has been given
  };

  bool catch_up(Kept& kept);
  void forget_libraries();

  Subject subject_;
  double load_timeout_;
  SpareHosts* spares_;
  Containment& containment_;
  std::map<std::pair<int64_t, int64_t>, Kept> hosts_;
  std::vector<std::unique_ptr<Host>> replaced_;
  std::vector<Json> reports_;
  std::set<std::string> modules_;  // in those
  std::set<std::string> unfit_;
  int64_t round_ = 0;
  bool draws_ = false;
};

class Interpreters {
 public:
  // `worker` is the folder of the worker's files.
  Interpreters(Subject subject, std::string worker, double timeout, SpareHosts* spares,
               Containment& containment);

  // The one that the user has chosen.
  Interpreter& own();
  // The one that a process which has called at the door runs on.
  Interpreter& of(const Json& call);
  // For each, in the order in which they were first needed.
  const std::vector<std::unique_ptr<Interpreter>>& all() const { return all_; }

  // What is pretended, as in Subject::load.
  const Json& load() const { return subject_.load; }
  void adapt(const Json& load);

 private:
  Interpreter& add(Subject subject);

  Subject subject_;
  std::string worker_;
  double load_timeout_;
  SpareHosts* spares_;
  Containment& containment_;
  std::vector<std::unique_ptr<Interpreter>> all_;
  Interpreter* own_ = nullptr;
  std::map<std::string, Interpreter*> by_identity_;
};

}  // namespace rankcheck::harness
