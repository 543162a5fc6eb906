// Internal. The process that carries a launched rank's messages through the launcher's store.
//
// It is a process because the store's client may block for ever on a host that is gone, prints
// stack traces, and needs threads, which a process that forks must not have.
#pragma once

#include <rankcheck/harness/launched/launcher.h>

namespace rankcheck::harness {

// Rank 0 is in touch with every other rank, and those only with rank 0.
Ints correspondents(const Launcher& launcher);

// Serves kChannelFd until it closes. It takes
//   "mail"       with "bytes" for the rank "to",
//   "sync"       which it answers in kind once all earlier mail is in the store,
// and it gives
//   "connected"  first, with a "prefix" of keys that no other run of rankcheck uses,
//   "mail"       with the next "bytes" "from" a rank, or with none, every second, as a sign of
//   life, "broken"     last, with a "message".
void serve_as_courier(const Launcher& launcher);

}  // namespace rankcheck::harness
