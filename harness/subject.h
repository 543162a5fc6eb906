// Internal. The code under test, in each of the forms it can take.
#pragma once

#include <rankcheck/harness/data/json.h>

#include <c10/util/intrusive_ptr.h>

#include <filesystem>
#include <functional>
#include <variant>

namespace c10d {
class Backend;
}

namespace rankcheck::harness {

using BackendPtr = c10::intrusive_ptr<c10d::Backend>;

// What a C++ driver knows of the rank it runs on.
struct Rank {
  int rank = 0;
  int world = 1;
  // The group of these ranks, or of all ranks for an empty list. Every rank must ask. It is null on
  // a rank that is no member, and in a job that has no process group.
  std::function<const BackendPtr&(const Ints& members)> group;
};

// C++ code that is already in this process. Each rank is a fork.
struct NativeSubject {
  Json description = Json::object();
  // Does one task and returns its result.
  std::function<Json(const Json& task, const Rank& rank)> drive;
};

struct PythonSubject {
  std::string python;
  std::filesystem::path worker;  // the folder of rankcheck._worker
  Json arguments = Json::object();
};

// A program in any language, which speaks the protocol of docs/protocol.md. Each rank is a native
// one that starts its own copy.
struct ExecSubject {
  // Sends a request's fields, and gives `read` the result's. A UsageError from `read` is a breach
  // of the protocol. Throws if the program answers with an error.
  using Ask = std::function<void(Json request, const std::function<void(const Json&)>& read)>;

  std::string command;
  double greeting_timeout = 20;
  // Makes the driver for a program that takes these options.
  std::function<NativeSubject(const Names& takes, const Ask& ask)> adapt;
};

struct Subject {
  std::string name;
  std::variant<NativeSubject, PythonSubject, ExecSubject> form;
};

}  // namespace rankcheck::harness
