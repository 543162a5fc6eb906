// Internal. What all the runs of one script or command share.
#pragma once

#include <rankcheck/harness/containment/entrance.h>
#include <rankcheck/harness/ranks/scripts/interpreters.h>

namespace rankcheck::harness {

constexpr int64_t kMostRanksOfAScript = 256;

struct ScriptSetup {
  Names command;       // empty for a script that we start as torchrun would
  std::string worker;  // the folder of the worker's files
  std::string python;  // any, for the stand-ins
  std::string path;    // the command's PATH
};

// What a command has been seen to start.
struct Layout {
  std::optional<int64_t> ranks;   // none: as many as its one node has GPUs
  std::set<int64_t> later_ranks;  // of its groups of other sizes than that
  int64_t nodes = 1;
  std::optional<int64_t> gpus;     // on a node, if it needs more than it has ranks there
  bool has_ranks_apart = false;    // each is a program of its own, which finds its rank in RANK
  bool follows_some_gpus = false;  // It takes all that there are, but refuses some numbers.
  std::string flag;  // that sets the ranks on a node, up to its number; if one is known

  bool has_groups_of(int64_t world) const { return ranks == world || later_ranks.contains(world); }
};

class Site {
 public:
  Site(Subject subject, ScriptSetup setup, double timeout, std::shared_ptr<SpareHosts> spares);

  // The host from which a command is forked. It has no Python.
  Host& starter();
  // For Host::fork on that.
  Json start_of(const Names& arguments) const;
  Entrance entrance(std::string address) const;

  const std::string name;
  ScriptSetup setup;
  Layout layout;
  Clock::time_point deadline = Clock::time_point::max();
  // The rank that a command's process has taken, by the world size and the process's name.
  std::map<std::pair<size_t, std::string>, size_t> ranks_taken;
  struct Start {
    int64_t gpus;  // on a node
    std::string name;

    auto operator<=>(const Start&) const = default;
  };
  // Digests of the words and variables that each process first had, by its parent's name.
  std::map<std::string, std::map<Start, std::set<size_t>>> starts;
  bool are_names_steady = true;

 private:
  std::shared_ptr<SpareHosts> spares_;

 public:
  Containment containment;
  Interpreters interpreters;

 private:
  std::string stand_ins_;
  std::optional<Host> starter_;
};

}  // namespace rankcheck::harness
