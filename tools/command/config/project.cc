#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/search/check.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/tools/command/config/project.h>
#include <rankcheck/tools/command/reporter.h>
#include <rankcheck/tools/command/request.h>
#include <rankcheck/tools/command/subjects.h>

#include <sstream>

namespace rankcheck::tools {
namespace {

using namespace harness;
namespace fs = std::filesystem;

// A bare name is looked up on PATH, and so means the same everywhere.
std::string program_from(const fs::path& folder, const std::string& program) {
  return program.find('/') == std::string::npos ? program : (folder / program).string();
}

void anchor_environment(const fs::path& folder) {
  if (const char* command = std::getenv("RANKCHECK_COMMAND")) {
    ::setenv("RANKCHECK_COMMAND", program_from(folder, command).c_str(), 1);
  }
  for (const char* variable : {"PYTHONPATH", "PATH"}) {
    const char* value = std::getenv(variable);
    if (value == nullptr) continue;
    std::istringstream entries(value);
    Names anchored;
    for (std::string entry; std::getline(entries, entry, ':');) anchored.push_back(folder / entry);
    ::setenv(variable, fmt::to_string(fmt::join(anchored, ":")).c_str(), 1);
  }
}

Config load_config(const Invocation& invocation) {
  std::optional<fs::path> path = invocation.last("--config");
  if (!path) path = find_config();
  if (!path) {
    throw UsageError(
        "there is no rankcheck.toml here or above, and no [tool.rankcheck] in a pyproject.toml.\n"
        "Check one subject with `rankcheck check KIND SUBJECT`, or start a file with "
        "`rankcheck init KIND SUBJECT`.");
  }
  Config config = parse_config(read_config_text(*path), *path);
  if (config.checks.empty()) {
    throw UsageError(fmt::format("{} has no [[{}]]; add one with `rankcheck init KIND SUBJECT`",
                                 path->string(), check_table(*path)));
  }
  if (!invocation.has("--only")) return config;
  Names names;
  for (const ConfiguredCheck& check : config.checks) names.push_back(check.name);
  const Names wanted = invocation.all("--only");
  for (const std::string& name : wanted) require_choice("check", name, names);
  std::erase_if(config.checks, [&](const auto& check) { return !contains(wanted, check.name); });
  return config;
}

void list_checks(const Config& config) {
  Json list = Json::array();
  for (const ConfiguredCheck& check : config.checks) {
    Json entry = {{"name", check.name},
                  {"kind", check.kind->name},
                  {"subject", check.subject},
                  {"where", check.where}};
    if (const auto python = check.flags.last("--python")) entry["python"] = *python;
    list.push_back(std::move(entry));
  }
  fmt::print("{}\n", to_readable_text(list));
}

}  // namespace

InProject::InProject(const Config& config) : users_(fs::current_path()) {
  const fs::path folder = fs::absolute(config.path).parent_path();
  if (fs::equivalent(folder, users_)) return;
  folder_ = config.path.parent_path();
  anchor_environment(users_);
  fs::current_path(folder);
}

InProject::~InProject() {
  std::error_code ignored;
  fs::current_path(users_, ignored);
}

Request InProject::request(const ConfiguredCheck& check, const Invocation& over) const {
  Invocation merged = check.flags;
  if (!over.rest.empty() && !merged.has_command) merged.rest.clear();
  merged.rest.insert(merged.rest.end(), over.rest.begin(), over.rest.end());
  for (const auto& [flag, values] : over.flags) {
    for (std::string value : values) {
      if (flag == "--python" && !folder_.empty()) value = program_from(users_, value);
      if ((flag == "--labels" || flag == "--writable") && !folder_.empty() &&
          !value.starts_with('~'))
        value = users_ / value;
      merged.flags[flag].push_back(std::move(value));
    }
  }
  for (const std::string& flag : script_flags()) {
    if (check.kind->naming != Kind::kScript) merged.flags.erase(flag);
  }
  for (const std::string& flag : access_flags()) {
    if (!check.kind->is_contained) merged.flags.erase(flag);
  }
  Request request = read_request(merged);
  // The command line's are for the checks that have them.
  std::erase_if(request.options.required, [&](const std::string& name) {
    const auto has_it = [&](const Kind* kind) { return contains(kind->property_names(), name); };
    return !has_it(check.kind) && std::ranges::any_of(properties::kinds(), has_it);
  });
  request.kind = check.kind;
  request.subject = check.subject;
  if (merged.has_command) take_command(request);
  request.options.fixtures = check.fixtures;
  request.options.dialect = Dialect::kToml;
  pin_labels(merged, request);
  return request;
}

void InProject::relocate(Report& report) const {
  if (folder_.empty()) return;
  for (PropertyReport& property : report.properties) {
    auto& finding = property.finding;
    if (!finding || finding->fixture.empty()) continue;
    finding->fixture = folder_ / finding->fixture;
    finding->replay = fmt::format("(cd {} && {})", shell_word(folder_.string()), finding->replay);
  }
}

std::vector<Flag> config_flags() {
  return {
      {"--config", "FILE",
       "with no subject: the checks to run (default: the nearest rankcheck.toml)"},
      {"--only", "NAME", "runs only this configured check (repeatable)"},
      {"--list", "", "prints the configured checks as JSON, and runs none"},
  };
}

ExitCode run_configured(const Invocation& invocation) {
  for (const char* flag : {"--contract", "--arg", "--labels", "--column"}) {
    if (!invocation.has(flag) || invocation.has("--only")) continue;
    throw UsageError(fmt::format("{} is for one subject: name it, or add --only NAME", flag));
  }
  const uint64_t seed = read_request(invocation).options.seed;
  const Config config = load_config(invocation);
  if (invocation.has("--list")) {
    list_checks(config);
    return kPassed;
  }
  Reporter reporter(invocation);
  {
    const InProject project(config);
    const auto spares = invocation.spares ? invocation.spares : std::make_shared<SpareHosts>();
    // All are prepared first, so that no check runs what an earlier one has only just saved.
    std::vector<Request> requests;
    for (const ConfiguredCheck& check : config.checks) {
      try {
        requests.push_back(project.request(check, invocation));
      } catch (const UsageError& error) {
        throw UsageError(check.where + ": " + error.what());
      }
      CheckOptions& options = requests.back().options;
      if (!check.flags.has("--seed")) options.seed = seed;
      options.first = saved_cases(*check.kind, options);
      requests.back().spares = spares;
    }
    for (size_t index = 0; index < requests.size(); ++index) {
      const ConfiguredCheck& check = config.checks[index];
      reporter.check_among_others(requests[index], [&](Report& report) {
        report.name = check.name;
        if (!report.error.empty()) {
          report.error = check.where + ": " + report.error;
          return;
        }
        apply_known(check.known, report);
        project.relocate(report);
      });
    }
  }
  return reporter.finish();
}

}  // namespace rankcheck::tools
