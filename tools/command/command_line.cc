#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/process/peer.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/tools/command/command.h>
#include <rankcheck/tools/command/launched.h>
#include <rankcheck/tools/command/subjects.h>

#include <CLI/CLI.hpp>
#include <csignal>

namespace rankcheck::tools {
namespace {

using harness::Names;
using harness::UsageError;

constexpr const char* kFooter =
    "To check a training script: rankcheck check train.py -- ARGS\n"
    "To check it as you launch it: rankcheck check -- COMMAND\n"
    "Any other SUBJECT is package.module:name, path/file.py:name, exec:COMMAND, impl or "
    "reference.\n"
    "`rankcheck list` shows the kinds, and `rankcheck COMMAND --help` a command's flags.\n"
    "Exit codes: 0 passed; 1 a property failed; 2 wrong usage, or the subject could not be loaded; "
    "3 inconclusive.";

std::string long_name(const Flag& flag) { return flag.names.substr(flag.names.find("--")); }

std::string usage_of(const Command& command) {
  return fmt::format("rankcheck {}{}{}", command.name, command.operands.empty() ? "" : " ",
                     fmt::join(command.operands, " "));
}

// Operands are left over from parsing, so that a misspelt flag can be told from one of them.
CLI::App* add_command(const Command& command, CLI::App& top, Invocation& invocation) {
  CLI::App* parent = &top;
  const size_t space = command.name.find(' ');
  if (space != std::string::npos) {
    const std::string family = command.name.substr(0, space);
    const auto known =
        top.get_subcommands([&](CLI::App* each) { return each->get_name() == family; });
    parent = known.empty() ? top.add_subcommand(family, "writes and verifies fixtures") : known[0];
  }
  CLI::App* parser = parent->add_subcommand(
      command.name.substr(space + 1), fmt::format("{}: {}", usage_of(command), command.summary));
  parser->footer("")->prefix_command(!command.operands.empty() &&
                                     command.operands.back().ends_with("...]"));
  if (command.summary.empty()) parser->group("");
  for (const Flag& flag : command.flags) {
    CLI::Option* option =
        flag.value.empty() ? parser->add_flag(flag.names) : parser->add_option(flag.names);
    option->description(flag.help)->option_text(flag.value.empty() ? " " : flag.value)->take_all();
    option->each([&invocation, name = long_name(flag)](const std::string& value) {
      invocation.flags[name].push_back(value);
    });
  }
  return parser;
}

void require_operands(const Command& command, Names& operands, bool has_command) {
  std::erase(operands, "--");
  Names known;
  for (const Flag& flag : command.flags) known.push_back(long_name(flag));
  for (const std::string& word : operands) {
    if (word.starts_with('-'))
      throw UsageError(harness::unknown("flag", word.substr(0, word.find('=')), known));
  }
  const size_t given = operands.size();
  if (given > command.operands.size()) {
    throw UsageError(fmt::format("'{}' is one word too many; the usage is: {}",
                                 operands[command.operands.size()], usage_of(command)));
  }
  if (given < command.operands.size() && !has_command &&
      !command.operands[given].starts_with('[')) {
    throw UsageError(
        fmt::format("{} is missing; the usage is: {}", command.operands[given], usage_of(command)));
  }
}

// Whether the words after `--` launch a script. They may also be the operands themselves, or the
// arguments of a configured script, which start with a flag.
bool is_command(const Command& command, const Invocation& invocation) {
  const Names& rest = invocation.rest;
  const Names& operands = invocation.operands;
  if (rest.empty() || rest[0].starts_with('-') || rest[0].find(':') < rest[0].find('=') ||
      rest[0].ends_with(".py"))
    return false;
  // NAME=VALUE before a program sets a variable, while name=value is an argument.
  const bool is_assignment = rest[0].find('=') != std::string::npos;
  if (is_assignment &&
      (rest.size() == 1 || std::isupper(static_cast<unsigned char>(rest[0][0])) == 0))
    return false;
  if (command.name == "replay") return operands.size() == 1 && !is_native_subject(rest[0]);
  if (command.name == "init") return operands == Names{"script"} && rest.size() > 1;
  const auto is_kind = [&](const harness::Kind* kind) { return kind->name == rest[0]; };
  return command.name == "check" && operands.empty() && !invocation.has("--only") &&
         std::ranges::none_of(properties::kinds(), is_kind);
}

// The first signal ends the search with a report. A second ends us at once.
void handle_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int) { harness::interrupt(); };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  // Unlike SIG_IGN, a handler is not handed on to the programs that we start.
  std::signal(SIGPIPE, [](int) {});
}

ExitCode dispatch(Names words, Invocation invocation) {
  CLI::App top("rankcheck finds out whether distributed-training code is right.", "rankcheck");
  top.allow_extras()->require_subcommand(0, 1)->footer(kFooter);
  const std::vector<Command> all = commands();
  std::vector<CLI::App*> parsers;
  for (const Command& command : all) parsers.push_back(add_command(command, top, invocation));
  top.set_version_flag("--version", "rankcheck " RANKCHECK_VERSION);
  if (words.empty() || words[0] == "help") {
    fmt::print("{}", top.help());
    return words.empty() ? kWrongUsage : kPassed;
  }
  // Flags alone are for the default command, as in `./run --seed 1`.
  if (words[0].starts_with('-') && top.get_option_no_throw(words[0]) == nullptr)
    words.insert(words.begin(), "selfcheck");
  const auto takes_rest = [&](const Command& each) {
    return each.name == words[0] && each.takes_rest;
  };
  if (std::ranges::any_of(all, takes_rest)) {
    const auto dashes = std::ranges::find(words, "--");
    if (dashes != words.end()) invocation.rest.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  try {
    top.parse(Names(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    top.exit(request);
    return kPassed;
  } catch (const CLI::Error& error) {
    throw UsageError(error.what());
  }

  const auto chosen = std::ranges::find_if(parsers, &CLI::App::parsed);
  if (chosen == parsers.end() || top.get_subcommands()[0]->get_name() != words[0]) {
    Names names;
    for (const Command& command : all) {
      if (!command.summary.empty()) names.push_back(command.name);
    }
    const bool two_words =
        chosen == parsers.end() && !top.get_subcommands().empty() && words.size() > 1;
    throw UsageError(
        harness::unknown("command", two_words ? words[0] + " " + words[1] : words[0], names));
  }
  const Command& command = all[chosen - parsers.begin()];
  invocation.operands = top.remaining(true);
  Names& operands = invocation.operands;
  invocation.has_command = is_command(command, invocation);
  while (!invocation.has_command && !invocation.rest.empty() &&
         operands.size() < command.operands.size() &&
         (operands.empty() || !is_script_name(operands[0]))) {
    operands.push_back(invocation.rest[0]);
    invocation.rest.erase(invocation.rest.begin());
  }
  if (!(*chosen)->get_prefix_command())
    require_operands(command, invocation.operands, invocation.has_command);
  handle_signals();
  return in_step([&] { return command.run(invocation); });
}

}  // namespace

int run_command_line(Names words, std::shared_ptr<harness::SpareHosts> spares) {
  harness::note_secrets_in_environment();
  harness::note_secrets_in_words(words);
  try {
    const ExitCode code = dispatch(std::move(words), {.spares = std::move(spares)});
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return code;
    std::fputs("rankcheck: could not write to standard output, which is closed or full\n", stderr);
    return code == kPassed ? kWrongUsage : code;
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
