// Internal. Our side of docs/protocol.md, which runs in a host and in its ranks.
#pragma once

#include <rankcheck/harness/subject.h>

namespace rankcheck::harness {

// Starts the program once to learn what it takes, and then is a native host whose ranks each start
// it again. A breach of the protocol reaches the harness as a message of the type "broken".
void serve_program(const ExecSubject& subject);

}  // namespace rankcheck::harness
