#include <fmt/format.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/process/peer.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/tools/command/config/project.h>
#include <rankcheck/tools/command/config/toml.h>
#include <rankcheck/tools/command/request.h>
#include <rankcheck/tools/command/subjects.h>

namespace rankcheck::tools {
namespace {

using namespace harness;
namespace fs = std::filesystem;

// A path from the command line, as the configuration must write it. Links are not followed: a
// venv's Python is one.
std::string seen_from(const fs::path& config, const fs::path& path) {
  const fs::path folder = fs::weakly_canonical(fs::absolute(config).parent_path());
  const fs::path relative = fs::absolute(path).lexically_normal().lexically_relative(folder);
  return path.is_absolute() && *relative.begin() == ".." ? path : relative;
}

std::string subject_seen_from(const fs::path& config, const std::string& subject) {
  const std::string module = subject.substr(0, subject.rfind(':'));
  if (subject.starts_with("exec:") || !module.ends_with(".py")) return subject;
  return seen_from(config, module) + subject.substr(module.size());
}

// The entry, with only what the command line said.
Json entry_for(const Invocation& invocation, const fs::path& config) {
  const Kind& kind = properties::kind_named(invocation.operands[0]);
  require_choice("group", invocation.last("--group").value_or("both"), {"sim", "gloo", "both"});
  const Request request = read_request(invocation);
  const Contract valid(kind.contract_keys, request.options.contract);
  Json entry = Json::object();
  if (const auto name = invocation.last("--name")) entry["name"] = *name;
  entry["kind"] = kind.name;
  if (!invocation.has_command)
    entry["subject"] = subject_seen_from(config, invocation.operands.at(1));
  entry["contract"] = request.options.contract;
  entry["args"] = request.arguments;
  entry[invocation.has_command ? "command" : "argv"] = request.options.argv;
  if (request.options.steps) entry["steps"] = *request.options.steps;
  if (request.options.budget) entry["budget"] = *request.options.budget;
  if (const auto words = invocation.last("--one-process-with")) entry["one-process-with"] = *words;
  if (const auto words = invocation.last("--resume-with")) entry["resume-with"] = *words;
  entry["set"] = request.settings;
  for (const std::string& path : request.writable)
    entry["writable"].push_back(seen_from(config, path));
  if (request.in_place) entry["in-place"] = true;
  if (request.network) entry["network"] = true;
  if (!request.options.required.empty()) entry["require"] = request.options.required;
  if (request.options.is_strict) entry["strict"] = true;
  entry["fix"] = request.options.fixed;
  if (const auto labels = invocation.last("--labels")) entry["labels"] = seen_from(config, *labels);
  if (const auto column = invocation.last("--column")) entry["column"] = *column;
  if (const auto cases = request.options.cases) entry["cases"] = *cases;
  if (invocation.has("--max-world")) entry["max-world"] = request.options.max_world;
  if (invocation.has("--seed")) entry["seed"] = request.options.seed;
  if (invocation.has("--timeout")) entry["timeout"] = request.options.timeout;
  for (const std::string key : {"group", "device", "backend"}) {
    if (const auto value = invocation.last("--" + key)) entry[key] = *value;
  }
  if (const std::string& python = request.python; !python.empty()) {
    const bool is_path = python.find('/') != std::string::npos;
    const std::string path = is_path ? seen_from(config, python) : python;
    entry["python"] = is_path && path.find('/') == std::string::npos ? "./" + path : path;
  }
  return entry;
}

std::string format_entry(const Json& entry, const fs::path& config, std::string_view newline) {
  std::string text = fmt::format("[[{}]]{}", check_table(config), newline);
  for (const auto& [key, value] : entry.items()) {
    if (!value.empty()) text += fmt::format("{} = {}{}", key, to_toml(value), newline);
  }
  return text;
}

// The file's text with the entry at its end, which leaves all that the user wrote as it is.
std::string with_entry(const Json& entry, const fs::path& config) {
  std::error_code ignored;
  std::string text = fs::exists(config, ignored) ? read_config_text(config) : "";
  parse_config(text, config);
  const std::string newline = text.find("\r\n") == std::string::npos ? "\n" : "\r\n";
  if (!text.empty() && !text.ends_with('\n')) text += newline;
  if (!text.empty() && !text.ends_with(newline + newline)) text += newline;
  text += format_entry(entry, config, newline);
  try {
    parse_toml(text, config);
  } catch (const UsageError&) {
    throw UsageError(
        fmt::format("{} lists its checks inline, so none can be added at its end. Write each as a "
                    "table, like this one:\n\n{}",
                    config.string(), format_entry(entry, config, "\n")));
  }
  return text;
}

void refuse_twin(const Config& config, const Invocation& invocation) {
  const ConfiguredCheck& added = config.checks.back();
  for (const ConfiguredCheck& check : config.checks) {
    if (&check == &added || invocation.has("--name") || check.kind != added.kind ||
        check.subject != added.subject || check.flags.all("--arg") != added.flags.all("--arg") ||
        check.flags.rest != added.flags.rest) {
      continue;
    }
    throw UsageError(fmt::format("{} is checked already, at {}; to add it again, give a --name",
                                 added.subject, check.where));
  }
}

// Loads the subject as a later check will, and runs the probes and one case.
Contract infer(const Config& config) {
  const InProject project(config);
  Request request = project.request(config.checks.back(), {});
  request.options.cases = 1;
  request.options.fixtures.clear();
  const Report report = check(*request.kind, *start_ranks(request), request.options);
  if (is_interrupted()) throw Interrupted();
  if (report.cases == 0) throw std::runtime_error("the search ended " + report.stopped);
  return report.contract;
}

ExitCode run_init(const Invocation& invocation) {
  const auto given = invocation.last("--config");
  const fs::path path = given ? fs::path(*given) : find_config().value_or("rankcheck.toml");
  if (std::error_code ignored; !fs::is_directory(fs::absolute(path).parent_path(), ignored)) {
    throw UsageError(fmt::format("there is no folder {}", path.parent_path().string()));
  }
  Json entry = entry_for(invocation, path);
  const Config draft = parse_config(with_entry(entry, path), path);
  refuse_twin(draft, invocation);
  const Contract contract = infer(draft);
  std::string doubts;
  entry["contract"] = Json::object();
  for (const ContractKey& key : draft.checks.back().kind->contract_keys) {
    const Contract::Term& term = contract.term(key.name);
    if (term.is_settled()) {
      entry["contract"][key.name] = term.value;
    } else if (!key.inferable.empty()) {
      doubts += fmt::format("'{}' was not inferred, so it is not pinned.\n", key.name);
    }
  }
  // The file is read again, as the user may have edited it meanwhile.
  write_file(path, with_entry(entry, path));
  fmt::print("{}", printable(fmt::format("Added to {}:\n\n{}\n{}`rankcheck check` runs it.\n",
                                         path.string(), format_entry(entry, path, "\n"), doubts)));
  return kPassed;
}

}  // namespace

Command init_command() {
  std::vector<Flag> flags = {
      {"--name", "NAME", "the check's name in reports (default: KIND[SUBJECT])"},
      {"--config", "FILE", "the file to add it to (default: the nearest, or a new rankcheck.toml)"},
  };
  for (const auto& more : {subject_flags(), search_flags(), labels_flags()}) {
    flags.insert(flags.end(), more.begin(), more.end());
  }
  return {"init",
          {"KIND", "SUBJECT"},
          "adds a subject to rankcheck.toml, with its contract pinned",
          flags,
          run_init,
          true};
}

}  // namespace rankcheck::tools
