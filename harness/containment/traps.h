// Internal. The system calls that containment stops, each with what is done about it.
#pragma once

#include <rankcheck/harness/containment/enclosure.h>
#include <rankcheck/harness/containment/tracee.h>
#include <rankcheck/harness/data/json.h>

namespace rankcheck::harness {

// A handler throws this to make the call fail.
struct Errno {
  int number;
};

struct Trap {
  int number;
  // Null: the call fails as on a kernel that lacks it, and programs then use an older one.
  void (*handle)(Tracee& thread, Seat& seat);
  // The trap is only for calls in which these bits of this argument have this value; or
  // `is_exception`, for all others.
  struct {
    int arg = 0;
    uint32_t mask = 0;
    uint32_t value = 0;
    bool is_exception = false;
  } only;
  // Every contained process has the first. The others cost more, and are for deferred_copies.h.
  enum Filter { kOfAll, kWritesToFiles, kWritesToMemory } filter = kOfAll;
};

// One file has each.
std::vector<Trap> look_traps();
std::vector<Trap> open_traps();
std::vector<Trap> status_traps();
std::vector<Trap> name_traps();
std::vector<Trap> socket_traps();
std::vector<Trap> machine_traps();
std::vector<Trap> write_traps();

// The seccomp program that stops the calls of that filter.
std::vector<uint8_t> filter_program(Trap::Filter filter);

// For a call that the filter has stopped.
void handle_call(Tracee& thread, Seat& seat);

}  // namespace rankcheck::harness
