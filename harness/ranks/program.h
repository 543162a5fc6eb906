// Internal. Our side of docs/protocol.md, which runs in a host and in its ranks.
#pragma once

#include <rankcheck/harness/model/subject.h>

namespace rankcheck::harness {

struct ProgramSubject {
  std::string command;
  double greeting_timeout = 20;
  Json common;  // the fields of every request
  MakeProgramDriver make_driver;
};

// Starts the program once to learn what it takes, and then is a host whose ranks each start it
// again. A breach of the protocol reaches the harness as a message of the type "broken".
void serve_program(const ProgramSubject& subject);

}  // namespace rankcheck::harness
