#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/process/peer.h>
#include <rankcheck/harness/model/report.h>
#include <rankcheck/tools/command/command.h>
#include <rankcheck/tools/command/command_line.h>
#include <rankcheck/tools/command/launched.h>

#include <CLI/CLI.hpp>
#include <csignal>

namespace rankcheck::tools {
namespace {

using harness::Names;
using harness::UsageError;

std::string long_name(const Flag& flag) { return flag.names.substr(flag.names.find("--")); }

std::string usage_of(const Command& command) {
  return fmt::format("rankcheck {}{}{}", command.name, command.operands.empty() ? "" : " ",
                     fmt::join(command.operands, " "));
}

void print_help() {
  fmt::print("rankcheck finds out whether distributed-training code is right.\n\n");
  for (const Command& command : commands())
    fmt::print("  {:42} {}\n", usage_of(command), command.summary);
  fmt::print(
      "\nA SUBJECT is package.module:name, path/file.py:name, exec:COMMAND, impl or reference.\n"
      "`rankcheck list` shows the kinds, and `rankcheck COMMAND --help` a command's flags.\n"
      "Exit codes: 0 passed; 1 a property failed; 2 wrong usage, or the subject could not be\n"
      "loaded; 3 inconclusive.\n");
}

void print_help(const Command& command) {
  fmt::print("{}\n  {}\n{}", usage_of(command), command.summary, command.flags.empty() ? "" : "\n");
  for (const Flag& flag : command.flags)
    fmt::print("  {:24} {}\n", flag.names + " " + flag.value, flag.help);
}

// Takes the command's name off the front of `words`.
Command find_command(Names& words) {
  Names names;
  for (const Command& command : commands()) {
    const size_t length = command.name.find(' ') == std::string::npos ? 1 : 2;
    if (words.size() >= length &&
        command.name == (length == 1 ? words[0] : words[0] + " " + words[1])) {
      words.erase(words.begin(), words.begin() + std::ptrdiff_t(length));
      return command;
    }
    names.push_back(command.name);
  }
  const auto is_family = [&](const std::string& name) { return name.starts_with(words[0] + " "); };
  const bool two_words = words.size() > 1 && std::ranges::any_of(names, is_family);
  throw UsageError(
      harness::unknown("command", two_words ? words[0] + " " + words[1] : words[0], names));
}

Invocation parse(const Command& command, Names words) {
  if (!command.operands.empty() && command.operands.back().ends_with("...]")) return {words};
  CLI::App parser;
  parser.set_help_flag();
  parser.allow_extras();
  Invocation invocation;
  Names known;
  for (const Flag& flag : command.flags) {
    known.push_back(long_name(flag));
    CLI::Option* option =
        flag.value.empty() ? parser.add_flag(flag.names) : parser.add_option(flag.names);
    option->take_all()->each([&invocation, name = known.back()](const std::string& value) {
      invocation.flags[name].push_back(value);
    });
  }
  std::ranges::reverse(words);
  try {
    parser.parse(words);
  } catch (const CLI::Error& error) {
    throw UsageError(error.what());
  }
  invocation.operands = parser.remaining();
  std::erase(invocation.operands, "--");
  for (const std::string& word : invocation.operands) {
    if (word.starts_with('-'))
      throw UsageError(harness::unknown("flag", word.substr(0, word.find('=')), known));
  }
  const size_t given = invocation.operands.size();
  if (given > command.operands.size()) {
    throw UsageError(fmt::format("'{}' is one word too many; the usage is: {}",
                                 invocation.operands[command.operands.size()], usage_of(command)));
  }
  if (given < command.operands.size() && !command.operands[given].starts_with('[')) {
    throw UsageError(
        fmt::format("{} is missing; the usage is: {}", command.operands[given], usage_of(command)));
  }
  return invocation;
}

// The first signal ends the search with a report. A second ends us at once.
void handle_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int) { harness::interrupt(); };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
}

ExitCode dispatch(Names words) {
  const bool wants_help = harness::contains(words, "--help") || harness::contains(words, "-h");
  if (words.empty() || words[0] == "help" ||
      (wants_help && (words[0].starts_with('-') || words[0] == "golden") && words.size() <= 2)) {
    print_help();
    return words.empty() ? kWrongUsage : kPassed;
  }
  if (words[0] == "--version") {
    fmt::print("rankcheck {}\n", RANKCHECK_VERSION);
    return kPassed;
  }
  // Flags alone are for the default command, as in `./run --seed 1`.
  if (words[0].starts_with('-')) words.insert(words.begin(), "selfcheck");
  const Command command = find_command(words);
  if (wants_help) {
    print_help(command);
    return kPassed;
  }
  handle_signals();
  return in_step([&] { return command.run(parse(command, words)); });
}

}  // namespace

int run_command_line(int argc, char** argv) {
  try {
    return dispatch({argv + 1, argv + argc});
  } catch (const UsageError& error) {
    fmt::print(stderr, "rankcheck: {}\n", harness::printable(error.what()));
    return kWrongUsage;
  } catch (const harness::Interrupted&) {
    fmt::print(stderr, "rankcheck: interrupted\n");
  } catch (const std::exception& error) {
    fmt::print(stderr, "rankcheck: could not finish: {}\n", harness::printable(error.what()));
  }
  return kInconclusive;
}

}  // namespace rankcheck::tools
