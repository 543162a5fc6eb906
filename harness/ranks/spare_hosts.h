// Internal. Python processes that have imported torch, kept from one check for the next.
//
// Such a process never imports a subject. It forks a host for each one, so nothing that a subject
// does to its interpreter reaches the next.
#pragma once

#include <rankcheck/harness/process/keeper.h>

#include <map>
#include <memory>
#include <set>

namespace rankcheck::harness {

struct HostProcess {
  HostProcess(std::pair<Peer, Peer::Ends> link, const std::function<void()>& body)
      : peer(std::move(link.first)), keeper(link.second, body) {}

  Peer peer;
  Keeper keeper;
  // Torch's slow modules that a subject has needed. The next will likely need them too.
  std::set<std::string> preloaded;
};

// By all that sets them apart, such as the interpreter and its hash seed.
using SpareHosts = std::map<std::string, std::unique_ptr<HostProcess>>;

}  // namespace rankcheck::harness
