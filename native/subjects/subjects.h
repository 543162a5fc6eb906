// Internal. Our own C++ subjects, `impl` and `reference`. The program rankcheck-native hosts them
// for the command.
#pragma once

#include <rankcheck/harness/model/contract.h>
#include <rankcheck/native/rank/subject.h>
#include <rankcheck/properties/tensor_function.h>

namespace rankcheck::native {

// What the command asks for.
struct Request {
  std::string kind;
  std::string subject;  // "impl" or "reference"
  harness::Declarations contract;
  Json arguments;
};

// One of the checks that `rankcheck selfcheck` runs.
struct Selfcheck {
  std::string subject = "impl";
  harness::Declarations contract;
  harness::Json arguments = harness::Json::object();
  std::optional<int64_t> cases;
};

// What we have of one kind.
struct Builtins {
  std::string kind;

  NativeSubject (*make)(const Request&);  // null if no subject of the kind is C++
  std::vector<Selfcheck> selfchecks;
};

Builtins gather_builtins();
Builtins collective_builtins(const std::string& kind);

Builtins sampler_builtins();
Builtins stratified_builtins();
Builtins loss_builtins();

// In the order of `rankcheck list`.
std::vector<Builtins> all_builtins();

// An option of one of our subjects: from --arg, else from the contract key of that name, else the
// first of `choices`.
std::string builtin_option(const Request& request, const std::string& name,
                           const harness::Names& choices);

// Throws UsageError for any --arg but these.
void allow_arguments(const Request& request, const harness::Names& names);

// Our gathers, for subjects that are built on one.
// `subject` is "impl" or "reference", and `rule` a value of the contract key "gradient".
RankFunction builtin_gather(const std::string& subject, const std::string& rule);

}  // namespace rankcheck::native
