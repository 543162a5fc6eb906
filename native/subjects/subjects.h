// Internal. Our own subjects, such as `impl` and `reference`.
#pragma once

#include <rankcheck/tools/command/request.h>

namespace rankcheck::native {

struct Selfcheck {
  std::string subject = "impl";
  harness::Declarations contract;
  harness::Json arguments = harness::Json::object();
  std::optional<int64_t> cases;
};

// What we have of one kind.
struct Builtins {
  std::string kind;
  harness::Names subjects;
  harness::Subject (*make)(const Request&);
  std::vector<Selfcheck> selfchecks;
};

Builtins gather_builtins();
Builtins collective_builtins(const std::string& kind);
Builtins backend_builtins();
Builtins sampler_builtins();
Builtins stratified_builtins();
Builtins loss_builtins();

// Throws UsageError if the request's kind has no such subject.
harness::Subject builtin_subject(const Request& request);

std::vector<Selfcheck> selfchecks(const harness::Kind& kind);

// An option of one of our subjects: from --arg, else from the contract key of that name, else the
// first of `choices`.
std::string builtin_option(const Request& request, const std::string& name,
                           const harness::Names& choices);

// Throws UsageError for any --arg but these.
void allow_arguments(const Request& request, const harness::Names& names);

}  // namespace rankcheck::native
