// Internal. What a launcher such as torchrun tells the process that it started.
#pragma once

#include <rankcheck/harness/data/json.h>

namespace rankcheck::harness {

struct Launcher {
  int rank = 0;
  int world = 1;
  int local_rank = 0;
  int local_world = 1;
  std::string host;  // our own name
  std::string node;  // the launcher's number for this host; may be empty
  std::string store_address;
  int store_port = 0;
  bool serves_store = false;  // if not, rank 0 must
  Json interface;             // for Gloo; null leaves the choice to it

  // Reads the launcher's variables and removes them, so that simulated ranks see what they would
  // see without one. Throws UsageError if there is no launcher.
  static Launcher take_from_environment();

  // The variables for our rank in a group of the first `size` ranks. Null means unset.
  Json environment(int size) const;
};

}  // namespace rankcheck::harness
