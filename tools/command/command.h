// Internal. A subcommand is a row of data and a function, so that only one file needs the parser.
#pragma once

#include <rankcheck/harness/data/error.h>
#include <rankcheck/harness/ranks/spare_hosts.h>
#include <map>
#include <optional>

namespace rankcheck::tools {

enum ExitCode { kPassed = 0, kFailed = 1, kWrongUsage = 2, kInconclusive = 3 };

struct Flag {
  std::string names;  // "--seed", or "-o,--output"
  std::string value;  // "N"; empty for a switch
  std::string help;
};

struct Invocation {
  harness::Names operands;
  harness::Names rest;       // the words after `--` that no operand needed
  bool has_command = false;  // those are one, and stand for the subject
  // By long name, with every value that was given. A switch has one empty value.
  std::map<std::string, harness::Names> flags;
  std::shared_ptr<harness::SpareHosts> spares;  // if this process runs one command after another

  bool has(const std::string& flag) const { return flags.contains(flag); }
  harness::Names all(const std::string& flag) const {
    return has(flag) ? flags.at(flag) : harness::Names();
  }
  std::optional<std::string> last(const std::string& flag) const {
    return has(flag) ? std::optional(flags.at(flag).back()) : std::nullopt;
  }
};

struct Command {
  std::string name;  // "check", or "golden verify"
  // "KIND", "[KIND]" if it may be left out, or "[ARGS...]" for all the rest, flags included.
  harness::Names operands;
  std::string summary;  // empty for an internal one, which the help leaves out
  std::vector<Flag> flags;
  // May throw UsageError.
  ExitCode (*run)(const Invocation&);
  bool takes_rest = false;
};

// In the order of the help.
std::vector<Command> commands();

Command selfcheck_command();
Command check_command();
Command replay_command();
Command simulate_command();
Command golden_generate_command();
Command golden_record_command();
Command golden_verify_command();
Command init_command();
Command list_command();
Command bench_command();
Command serve_command();

// The `rankcheck` command.
// Returns the exit code.
int run_command_line(harness::Names words, std::shared_ptr<harness::SpareHosts> spares = {});

}  // namespace rankcheck::tools
