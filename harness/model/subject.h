// Internal. The code under test, in the one form that ranks need: a way to start its host.
//
// A host is a process that loads the subject once, and forks a rank whenever it is asked. There is
// one in Python, and one in C++ for C++ subjects and for programs in other languages.
#pragma once

#include <rankcheck/harness/data/json.h>

#include <functional>

namespace rankcheck::harness {

// What the user lets a contained subject really do.
struct Access {
  Names writable;  // the paths under which it may change things
  bool network = false;
};

struct Subject {
  std::string name;
  // Runs in a new process, and answers the harness until that is done with it.
  std::function<void()> become_host;
  Json arguments = Json::object();  // from --arg
  Json load = Json::object();       // whatever else the host needs, for its "load" request
  // Only Python ranks have a hash seed, and a choice of device and backend. They are also heavier.
  bool is_python = false;
  // The hash seeds whose hosts are sure to be needed. They load side by side.
  Ints hash_seeds = {1};
  std::string interpreter;  // of a Python subject
  // If set, each run has a private view of the machine, but for this.
  std::optional<Access> access;
  // True: even the start of its host is contained, since the user has not chosen that program.
  bool is_foreign = false;
};

// For a program that speaks the protocol of docs/protocol.md: sends it a request's fields, and
// gives `read` those of its result. A UsageError from `read` is a breach of the protocol. Throws if
// the program answers with an error.
using Ask = std::function<void(Json request, const std::function<void(const Json&)>& read)>;

// Does a kind's tasks by asking such a program.
struct ProgramDriver {
  Json description = Json::object();
  std::function<Json(const Json& task)> drive;
};

// `common` holds the fields of every request, and `takes` is from the program's greeting.
using MakeProgramDriver = ProgramDriver (*)(const Json& common, const Names& takes, const Ask& ask);

}  // namespace rankcheck::harness
