// Internal. Where the processes of a script's run call the harness: each Python as it starts, a
// fork that joins a group, and the stand-ins. The worker's door/ is their side.
#pragma once

#include <rankcheck/harness/containment/containment.h>

#include <list>

namespace rankcheck::harness {

class Door {
 public:
  struct Call {
    Peer caller;
    Json message;
  };

  explicit Door(Containment& containment);

  const std::string& address() const { return address_; }
  // It never waits.
  std::optional<Call> next();

 private:
  std::string address_;
  Descriptor socket_;
  std::list<Peer> silent_;  // so far
};

}  // namespace rankcheck::harness
