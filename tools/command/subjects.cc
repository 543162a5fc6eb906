#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/ranks/launched/launched_ranks.h>
#include <rankcheck/harness/ranks/program.h>
#include <rankcheck/harness/ranks/scripts/script_ranks.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/tools/command/installation.h>
#include <rankcheck/tools/command/subjects.h>

#include <ranges>

namespace rankcheck::tools {
namespace {

using namespace harness;

const Names kNativeSubjects = {"impl", "reference"};

Access access_of(const Request& request) {
  Access access{request.writable, request.network};
  // No shell has seen a path from rankcheck.toml, or one after "=".
  const char* home = std::getenv("HOME");
  for (std::string& path : access.writable) {
    if (home != nullptr && (path + '/').starts_with("~/")) path.replace(0, 1, home);
  }
  if (request.in_place) access.writable.emplace_back(".");
  return access;
}

Subject python_subject(const Request& request, const std::string& usual_python) {
  const Names command =
      worker_command(request.python.empty() ? usual_python : request.python, "host");
  // On a launcher's ranks, and for a subject that is itself a backend, nothing is pretended.
  const bool is_real = request.cluster != nullptr || request.kind->brings_backend;
  // A test imports rankcheck, which its interpreter may lack.
  const bool needs_ours = request.is_ours || request.kind->naming == Kind::kTest;
  Subject subject{request.subject,
                  [command] { become(command); },
                  request.arguments,
                  {{"driver", request.kind->driver},
                   {"device", is_real ? "cpu" : request.device},
                   {"backend", is_real ? "gloo" : request.backend},
                   {"path", needs_ours ? Json(package_folder().parent_path()) : Json()}},
                  true};
  subject.interpreter = command[0];
  subject.load.update(request.load);
  if (request.kind->is_contained && request.cluster == nullptr) subject.access = access_of(request);
  if (request.kind->mixes_hash_seeds) subject.hash_seeds.push_back(2);
  return subject;
}

Subject script_subject(const Request& request) {
  if (request.cluster != nullptr)
    throw UsageError("a script starts its own groups, so it cannot run with --group launched");
  if (!request.arguments.empty())
    throw UsageError("a script takes no --arg; its own arguments go after --, or in 'argv'");
  Subject subject = python_subject(request, default_python());
  subject.arguments = {{"is_command", !request.command.empty()}, {"set", request.settings}};
  // A program that uses NCCL needs GPUs.
  if (request.device.empty() && request.backend == "nccl") subject.load["device"] = "cuda";
  const Scope scope{.fixed = request.options.fixed};
  const int64_t ranks = request.options.cases == 1 ? 2 : request.options.max_world;
  const int64_t seeds = std::clamp<int64_t>(scope.pinned("world", ranks), 1, 4);
  for (int64_t seed = 2; seed <= seeds; ++seed) subject.hash_seeds.push_back(seed);
  return subject;
}

// A command finds the programs of --python first. It finds the default's last, unless it has no
// torch of its own.
std::string path_for(const Request& request) {
  const char* variable = std::getenv("PATH");
  std::string own = variable != nullptr ? variable : "/usr/bin:/bin";
  const std::filesystem::path python = request.python.empty() ? default_python() : request.python;
  if (!python.has_parent_path()) return own;
  const std::string chosen = std::filesystem::absolute(python).parent_path();
  const auto has_torch = [](const auto& folder) {
    std::error_code ignored;
    return std::filesystem::exists(std::filesystem::path(folder.begin(), folder.end()) / "torchrun",
                                   ignored);
  };
  const bool is_first =
      !request.python.empty() || std::ranges::none_of(std::views::split(own, ':'), has_torch);
  return is_first ? chosen + ':' + own : own + ':' + chosen;
}

Subject program_subject(const Request& request) {
  const Kind& kind = *request.kind;
  if (kind.program_driver == nullptr) {
    Names others;
    for (const Kind* other : properties::kinds()) {
      if (other->program_driver != nullptr) others.push_back(other->name);
    }
    throw UsageError(fmt::format(
        "an exec: subject has no process group or autograd, so it can't be of the kind {}; it may "
        "be of: {}",
        kind.name, fmt::join(others, ", ")));
  }
  ProgramSubject program{request.subject.substr(request.subject.find(':') + 1),
                         2 * request.options.timeout,
                         {{"kind", kind.name}, {"arguments", request.arguments}},
                         kind.program_driver};
  if (program.command.find_first_not_of(' ') == std::string::npos) {
    throw UsageError("exec: needs a command, as in 'exec:perl program.pl'");
  }
  const Contract contract(kind.contract_keys, request.options.contract);
  if (kind.program_terms != nullptr) program.common.update(kind.program_terms(contract));
  return {request.subject, [program] { serve_program(program); }, request.arguments};
}

// A name with no colon.
Subject builtin_subject(const Request& request) {
  const std::string& name = request.subject;
  const auto in_python = request.kind->python_subjects;
  if (in_python.empty() && is_native_subject(name)) {
    const Names command = native_command("the subject " + name, "host");
    return {name,
            [command] { become(command); },
            request.arguments,
            {{"kind", request.kind->name}, {"contract", request.options.contract}}};
  }
  if (const auto found = in_python.find(name); found != in_python.end()) {
    for (const auto& argument : request.arguments.items())
      require_choice("argument", argument.key(), {});
    if (found->second.empty()) return python_subject(request, default_python());
    // A module of ours is compiled, and works only with the torch that it was built against.
    native_command("the subject " + name, "host");
    Request ours = request;
    ours.is_ours = true;
    ours.arguments = {{"module", found->second}};
    return python_subject(ours, own_python());
  }
  if (const size_t dot = name.rfind('.'); dot != std::string::npos) {
    throw UsageError(fmt::format(
        "the subject '{}' needs a colon before its name; did you mean '{}'?", name,
        name.ends_with(".py") ? name + ":NAME" : name.substr(0, dot) + ":" + name.substr(dot + 1)));
  }
  Names choices = in_python.empty() ? kNativeSubjects : Names();
  for (const auto& each : in_python) choices.push_back(each.first);
  throw UsageError(unknown("subject", name, choices) +
                   "; or package.module:name, or path/file.py:name");
}

}  // namespace

bool is_native_subject(const std::string& name) { return contains(kNativeSubjects, name); }

bool is_script_name(const std::string& word) {
  return word.find(':') == std::string::npos && word.find_first_of("./") != std::string::npos &&
         !word.ends_with(".json");
}

Subject resolve_subject(const Request& request) {
  if (request.kind->naming == Kind::kScript) return script_subject(request);
  if (!request.options.argv.empty() || !request.command.empty())
    throw UsageError("arguments after -- are only for a script");
  for (const std::string& flag : script_flags()) {
    if (request.invocation.has(flag)) throw UsageError(flag + " is only for a script");
  }
  for (const std::string& flag : access_flags()) {
    if (request.invocation.has(flag) && !request.kind->is_contained)
      throw UsageError(flag + " is only for a script or a test");
  }
  const std::string& name = request.subject;
  if (request.kind->naming == Kind::kTest && name.find(':') == std::string::npos)
    throw UsageError(
        fmt::format("'{}' is no test; write path/file.py:name or package.module:name", name));
  if (name.starts_with("exec:")) return program_subject(request);
  if (name.find(':') == std::string::npos) return builtin_subject(request);
  if (name.starts_with(':') || name.ends_with(':')) {
    throw UsageError(
        fmt::format("'{}' is no subject; write package.module:name or path/file.py:name", name));
  }
  return python_subject(request, request.is_ours ? own_python() : default_python());
}

std::unique_ptr<Ranks> start_ranks(const Request& request) {
  require_valid(request.options);
  const double timeout = request.options.timeout;
  Subject subject = resolve_subject(request);
  if (request.cluster != nullptr)
    return std::make_unique<LaunchedRanks>(*request.cluster, *request.kind, std::move(subject),
                                           timeout);
  if (request.device == "cuda" || request.backend == "nccl") {
    const char* flag = request.device == "cuda" ? "--device cuda" : "--backend nccl";
    if (request.kind->brings_backend)
      throw UsageError(
          fmt::format("for a backend, {} needs --group launched, under torchrun", flag));
    if (!subject.is_python)
      throw UsageError(
          fmt::format("{} is for Python subjects, and {} is none", flag, subject.name));
  }
  if (request.kind->naming == Kind::kScript) {
    ScriptSetup setup{request.command, package_folder() / "_worker", subject.interpreter,
                      path_for(request)};
    return std::make_unique<ScriptRanks>(std::move(subject), std::move(setup), timeout,
                                         request.spares);
  }
  return std::make_unique<LocalRanks>(std::move(subject), timeout, request.spares);
}

std::unique_ptr<Ranks> start_with_own_settings(Request& request) {
  if (request.kind->naming != Kind::kTest || request.cluster != nullptr)
    return start_ranks(request);
  if (!request.spares) request.spares = std::make_shared<SpareHosts>();
  std::unique_ptr<Ranks> ranks = start_ranks(request);
  const Request before = request;
  try {
    adopt_settings(request, ranks->description().at("settings"));
  } catch (const UsageError& error) {
    throw UsageError(with_side_effects(error.what(), *ranks));
  }
  const auto hosting = [](const Request& each) {
    return std::tie(each.device, each.backend, each.writable, each.in_place, each.network);
  };
  if (hosting(request) == hosting(before)) return ranks;
  ranks.reset();
  return start_ranks(request);
}

}  // namespace rankcheck::tools
