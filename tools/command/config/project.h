// Internal. Running the checks of a configuration file.
#pragma once

#include <rankcheck/tools/command/config/config.h>
#include <rankcheck/tools/command/request.h>

namespace rankcheck::tools {

std::vector<Flag> config_flags();

// `rankcheck check`, with no subject.
ExitCode run_configured(const Invocation& invocation);

// While it lives, the working folder is that of a configuration file. Paths in the environment keep
// their meaning.
class InProject {
 public:
  explicit InProject(const Config& config);
  InProject(const InProject&) = delete;
  InProject& operator=(const InProject&) = delete;
  ~InProject();

  // The check, with the flags of the command line over its own.
  Request request(const ConfiguredCheck& check, const Invocation& over) const;

  // Rewrites a report's paths and commands for the folder that the user is in.
  void relocate(harness::Report& report) const;

 private:
  std::filesystem::path users_;
  std::filesystem::path folder_;  // as the user would write it; empty if it is theirs
};

}  // namespace rankcheck::tools
