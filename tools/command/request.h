// Internal. One check, as the user asked for it.
#pragma once

#include <rankcheck/harness/ranks/spare_hosts.h>
#include <rankcheck/harness/search/check.h>
#include <rankcheck/tools/command/command.h>

namespace rankcheck::harness {
class Cluster;
}

namespace rankcheck::tools {

constexpr const char* kUsualFixtures = ".rankcheck";

struct Request {
  const harness::Kind* kind = nullptr;
  std::string subject;
  harness::Names command;  // that launches a script; `subject` is then the same as one line
  std::map<std::string, std::string> settings;  // from --set
  harness::Json arguments = harness::Json::object();
  std::string python;    // empty: the default
  bool is_ours = false;  // a Python subject that is imported from rankcheck's own package
  harness::CheckOptions options{.fixtures = kUsualFixtures};
  harness::Cluster* cluster = nullptr;  // with --group launched
  // Without a cluster: what is to be pretended. Empty leaves it to the subject.
  std::string device;
  std::string backend;
  // For a script or a test.
  harness::Names writable;
  bool in_place = false;
  bool network = false;

  Invocation invocation;                         // that it was read from
  harness::Json load = harness::Json::object();  // more for a Python host
  std::shared_ptr<harness::SpareHosts> spares;   // for one of several checks
};

// The flags that say how a subject is called and run, and those that steer a search.
std::vector<Flag> subject_flags();
std::vector<Flag> search_flags();

// Those that let a script or a test out of its containment.
const harness::Names& access_flags();

// Reads whichever of those flags were given. The kind and the subject are left to the caller.
Request read_request(const Invocation& invocation);

// Makes the words after `--` the subject. Throws UsageError if there are none.
void take_command(Request& request);

// Those that only a script takes.
const harness::Names& script_flags();

// Takes a test's own settings, where no flag outranks them. `flags` has their lists of values.
void adopt_settings(Request& request, const harness::Json& flags);

// The command that runs a saved counterexample of this request again.
std::string replay_line(const Request& request, const std::string& fixture,
                        std::optional<int64_t> steps_in_time = {});

// --labels and --column, which pin the labels of a check to the user's own.
std::vector<Flag> labels_flags();

// `request` has its kind already. Throws UsageError.
void pin_labels(const Invocation& invocation, Request& request);

}  // namespace rankcheck::tools
