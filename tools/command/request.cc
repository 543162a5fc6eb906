#include <fmt/format.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/search/budget.h>
#include <rankcheck/tools/command/launched.h>
#include <rankcheck/tools/command/request.h>
#include <wordexp.h>

#include <charconv>
#include <ranges>

namespace rankcheck::tools {
namespace {

using namespace harness;

std::map<std::string, std::string> read_pairs(const Invocation& invocation,
                                              const std::string& flag) {
  std::map<std::string, std::string> pairs;
  for (const std::string& pair : invocation.all(flag)) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw UsageError(fmt::format("{} takes NAME=VALUE, not '{}'", flag, excerpt(pair)));
    }
    pairs[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return pairs;
}

template <typename Number>
std::optional<Number> read_number(const Invocation& invocation, const std::string& flag) {
  const auto text = invocation.last(flag);
  if (!text) return std::nullopt;
  Number number{};
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), number);
  if (error != std::errc() || end != text->data() + text->size()) {
    throw UsageError(fmt::format("{} takes a {}number, not '{}'", flag,
                                 std::is_integral_v<Number> ? "whole " : "", excerpt(*text)));
  }
  return number;
}

// As a shell reads them, though it runs no command.
Names read_words(const Invocation& invocation, const std::string& flag) {
  const std::string text = invocation.last(flag).value_or("");
  wordexp_t found{};
  if (::wordexp(text.c_str(), &found, WRDE_NOCMD) != 0) {
    throw UsageError(fmt::format(
        "{} takes words as a shell reads them. Close each quote, and quote any of |&;<>(){{}}",
        flag));
  }
  Names words(found.we_wordv, found.we_wordv + found.we_wordc);
  ::wordfree(&found);
  return words;
}

}  // namespace

std::vector<Flag> subject_flags() {
  return {
      {"--contract", "KEY=VALUE", "what the subject promises; see `rankcheck list` (repeatable)"},
      {"--arg", "NAME=JSON", "an argument for the subject (repeatable)"},
      {"--python", "PATH",
       "the interpreter for Python subjects (default: the active environment's)"},
      {"--group", "NAME",
       "sim, gloo, both (default), or launched: the ranks that torchrun started"},
      {"--device", "cpu|cuda",
       "cuda pretends a GPU for each rank (default: if the subject asks for one)"},
      {"--backend", "NAME", "whose rules decide: gloo or nccl (default gloo; nccl for cuda)"},
      {"--timeout", "SECONDS", "for one case, or for a script to make no progress (default 10)"},
      {"--steps", "N", "ends a script after N training steps"},
      {"--budget", "SECONDS",
       "for a script's whole check, whose runs are cut to fit (default 600)"},
      {"--set", "NAME=VALUE", "replaces the value of an assignment in a script (repeatable)"},
      {"--one-process-with", "ARGS",
       "further arguments for a script's runs on one process, as \"--tp 1\""},
      {"--resume-with", "ARGS",
       "further arguments for a script's restarts, as \"--resume last.pt\""},
      {"--require", "PROPERTY", "makes a skip of that property inconclusive (repeatable)"},
      {"--strict", "", "makes every warning a failure"},
      {"--writable", "PATH", "lets a script or a test really change what is under it (repeatable)"},
      {"--in-place", "", "the same for the working folder"},
      {"--network", "", "lets a script or a test reach other servers"},
  };
}

const Names& access_flags() {
  static const Names flags = {"--writable", "--in-place", "--network"};
  return flags;
}

const Names& script_flags() {
  static const Names flags = {"--steps", "--budget", "--set", "--one-process-with",
                              "--resume-with"};
  return flags;
}

void take_command(Request& request) {
  request.command = std::exchange(request.options.argv, {});
  if (request.command.empty()) throw UsageError("the command is missing; it goes after --");
  request.subject.clear();
  for (const std::string& word : request.command)
    request.subject += (request.subject.empty() ? "" : " ") + shell_word(word);
}

std::vector<Flag> search_flags() {
  return {
      {"--fix", "FIELD=VALUE", "pins a field of the case, such as world=64 (repeatable)"},
      {"--cases", "N",
       "how many cases to try (default 1,000; a loss 200, a loader 150, a test 100, a script 3 and "
       "its events)"},
      {"--max-world", "N", "the most ranks in a case (default 8)"},
      {"--fail-fast", "", "ends the search at its first fault"},
      {"--seed", "N", "repeats a search (default: a fresh one)"},
  };
}

Request read_request(const Invocation& invocation) {
  Request request{.python = invocation.last("--python").value_or(""), .invocation = invocation};
  note_secrets_in_words(invocation.all("--arg"));
  note_secrets_in_words(invocation.rest);
  request.spares = invocation.spares;
  CheckOptions& options = request.options;
  options.contract = read_pairs(invocation, "--contract");
  options.fixed = fixed_fields(read_pairs(invocation, "--fix"));
  const std::string group = invocation.last("--group").value_or("both");
  require_choice("group", group, {"sim", "gloo", "both", "launched"});
  options.modes = group == "launched" ? Modes::kReal : modes_named(group);
  options.cases = read_number<int64_t>(invocation, "--cases");
  options.max_world = read_number<int64_t>(invocation, "--max-world").value_or(options.max_world);
  options.seed = read_number<uint64_t>(invocation, "--seed").value_or(fresh_seed());
  options.timeout = read_number<double>(invocation, "--timeout").value_or(options.timeout);
  // rankcheck.check sets it.
  if (std::getenv("RANKCHECK_INSIDE_CHECK") != nullptr) options.dialect = Dialect::kPython;
  options.fail_fast = invocation.has("--fail-fast");
  for (const std::string& names : invocation.all("--require")) {
    for (const auto name : std::views::split(names, ','))
      options.required.emplace_back(name.begin(), name.end());
  }
  options.is_strict = invocation.has("--strict");
  for (const auto& [name, text] : read_pairs(invocation, "--arg")) {
    if (!Json::accept(text)) {
      throw UsageError(
          fmt::format("--arg {} takes JSON, and {} is none. Write true, false and null so, and "
                      "a string in quotes: --arg '{}=\"{}\"'",
                      name, excerpt(text), name, excerpt(text)));
    }
    request.arguments[name] = parse_json(text);
  }
  request.options.argv = invocation.rest;
  request.options.steps = read_number<int64_t>(invocation, "--steps");
  if (request.options.steps.value_or(1) < 1) throw UsageError("--steps must be at least 1");
  options.one_process_with = read_words(invocation, "--one-process-with");
  note_secrets_in_words(options.one_process_with);
  options.resume_with = read_words(invocation, "--resume-with");
  note_secrets_in_words(options.resume_with);
  options.budget = read_number<double>(invocation, "--budget");
  request.settings = read_pairs(invocation, "--set");
  note_secrets_in_words(invocation.all("--set"));
  request.writable = invocation.all("--writable");
  if (contains(request.writable, "")) throw UsageError("--writable takes a path, and got nothing");
  request.in_place = invocation.has("--in-place");
  request.network = invocation.has("--network");
  request.cluster = cluster_for(invocation, options.timeout);
  if (request.cluster != nullptr) return request;
  request.device = invocation.last("--device").value_or("");
  request.backend = invocation.last("--backend").value_or("");
  if (!contains({"", "gloo", "nccl"}, request.backend)) {
    throw UsageError(unknown("backend", request.backend, {"gloo", "nccl"}) +
                     "; any other needs --group launched, under torchrun");
  }
  return request;
}

void adopt_settings(Request& request, const Json& flags) {
  Invocation merged{.flags = flags};
  for (const auto& [flag, values] : request.invocation.flags)
    std::ranges::copy(values, std::back_inserter(merged.flags[flag]));
  const Request settled = read_request(merged);
  CheckOptions& options = request.options;
  std::tie(options.modes, options.cases, options.max_world, options.timeout) =
      std::tie(settled.options.modes, settled.options.cases, settled.options.max_world,
               settled.options.timeout);
  std::tie(options.required, options.is_strict) =
      std::tie(settled.options.required, settled.options.is_strict);
  if (merged.has("--seed")) options.seed = settled.options.seed;
  // A saved case is replayed as it is.
  if (!options.fixtures.empty()) options.fixed = settled.options.fixed;
  std::tie(request.arguments, request.device, request.backend) =
      std::tie(settled.arguments, settled.device, settled.backend);
  std::tie(request.writable, request.in_place, request.network) =
      std::tie(settled.writable, settled.in_place, settled.network);
}

std::string replay_line(const Request& request, const std::string& fixture,
                        std::optional<int64_t> steps_in_time) {
  const char* program = std::getenv("RANKCHECK_COMMAND");  // ./run sets it
  std::string line = fmt::format(
      "{} replay {}", shell_word(program != nullptr ? program : "rankcheck"), shell_word(fixture));
  if (request.command.empty()) line += " " + shell_word(request.subject);
  for (const auto& [name, value] : request.arguments.items())
    line += " --arg " + shell_word(name + "=" + to_text(value));
  if (!request.python.empty()) line += " --python " + shell_word(request.python);
  if (!request.device.empty()) line += " --device " + request.device;
  if (!request.backend.empty()) line += " --backend " + request.backend;
  if (request.options.modes == Modes::kReal) line += " --group gloo";
  if (request.options.timeout != CheckOptions().timeout)
    line += fmt::format(" --timeout {}", request.options.timeout);
  if (const auto steps = steps_in_time ? steps_in_time : request.options.steps)
    line += fmt::format(" --steps {}", *steps);
  if (request.options.budget > kUsualBudgetSeconds)
    line += fmt::format(" --budget {}", request.options.budget.value_or(0));
  for (const auto& [name, value] : request.settings)
    line += " --set " + shell_word(name + "=" + value);
  for (const std::string flag : {"--one-process-with", "--resume-with"}) {
    if (const auto words = request.invocation.last(flag))
      line += " " + shell_word(flag + "=" + *words);
  }
  for (const std::string& path : request.writable) line += " --writable " + shell_word(path);
  if (request.in_place) line += " --in-place";
  if (request.network) line += " --network";
  if (!request.command.empty()) line += " -- " + request.subject;
  if (!request.options.argv.empty()) line += " --";
  for (const std::string& word : request.options.argv) line += " " + shell_word(word);
  return line;
}

}  // namespace rankcheck::tools
