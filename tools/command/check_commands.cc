// selfcheck, check and replay.
#include <fmt/format.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/tools/command/config/project.h>
#include <rankcheck/tools/command/installation.h>
#include <rankcheck/tools/command/reporter.h>
#include <rankcheck/tools/command/request.h>
#include <rankcheck/tools/command/subjects.h>

namespace rankcheck::tools {
namespace {

using namespace harness;

std::vector<Flag> joined(std::initializer_list<std::vector<Flag>> lists) {
  std::vector<Flag> flags;
  for (const auto& list : lists) flags.insert(flags.end(), list.begin(), list.end());
  return flags;
}

ExitCode run_selfcheck(const Invocation& invocation) {
  Request request = read_request(invocation);
  const auto cases = request.options.cases;
  const Kind* only =
      invocation.operands.empty() ? nullptr : &properties::kind_named(invocation.operands[0]);
  Reporter reporter(invocation);
  const Json reply = ask_once(native_command("selfcheck", "selfchecks"), {{"type", "ask"}});
  for (const Json& check : reply.at("checks")) {
    request.kind = &properties::kind_named(check.at("kind").get<std::string>());
    if (only != nullptr && request.kind != only) continue;
    request.subject = check.at("subject");
    request.is_ours = true;
    request.arguments = check.at("arguments");
    request.options.contract = check.at("contract");
    request.options.cases = cases;
    if (!cases && check.contains("cases")) request.options.cases = check["cases"].get<int64_t>();
    reporter.check(request);
  }
  return reporter.finish();
}

ExitCode run_check(const Invocation& invocation) {
  const auto seeds = invocation.last("--seeds");
  if (invocation.operands.empty() && !invocation.has_command) {
    if (seeds) throw UsageError("--seeds needs a KIND and a SUBJECT");
    return run_configured(invocation);
  }
  const Names& operands = invocation.operands;
  if (operands.size() == 2 && is_script_name(operands[0])) {
    throw UsageError(
        fmt::format("a script's own arguments go after --, as in: rankcheck check {} -- {}",
                    operands[0], operands[1]));
  }
  if (operands.size() == 1 && !invocation.has_command && !is_script_name(operands[0])) {
    throw UsageError("SUBJECT is missing; the usage is: rankcheck check KIND SUBJECT");
  }
  for (const Flag& flag : config_flags()) {
    if (!invocation.has(flag.names)) continue;
    throw UsageError(flag.names + " is for configured checks; leave out KIND and SUBJECT");
  }
  Request request = read_request(invocation);
  request.kind = operands.size() < 2
                     ? *std::ranges::find(properties::kinds(), Kind::kScript, &Kind::naming)
                     : &properties::kind_named(operands[0]);
  if (invocation.has_command) {
    take_command(request);
  } else {
    request.subject = operands.back();
  }
  pin_labels(invocation, request);
  Reporter reporter(invocation);
  if (seeds) {
    const Json given = {{"--seeds", Json::accept(*seeds) ? parse_json(*seeds) : Json(*seeds)}};
    reporter.check_seeds(request, Fields(given, {"--seeds"}).integer("--seeds", 1, 10000));
  } else {
    reporter.check(request);
  }
  return reporter.finish();
}

ExitCode run_replay(const Invocation& invocation) {
  const std::string& path = invocation.operands[0];
  const Fixture fixture = read_fixture(path);
  if (!std::ranges::all_of(fixture.cases, &std::string::empty, &SavedCase::refused)) {
    throw UsageError(path + " records refusals, which only 'rankcheck golden verify' can judge");
  }
  Request request = read_request(invocation);
  if (invocation.has_command) {
    take_command(request);
  } else {
    request.subject = invocation.operands[1];
  }
  std::vector<CheckOptions> replays;
  try {
    request.kind = &properties::kind_named(fixture.kind);
    for (const SavedCase& saved : fixture.cases) {
      replays.push_back(replaying(*request.kind, saved, request.options));
    }
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{} is not a valid fixture: {}", path, error.what()));
  }
  Reporter reporter(invocation);
  for (const CheckOptions& options : replays) {
    request.options = options;
    reporter.replay(request);
  }
  return reporter.finish();
}

}  // namespace

Command selfcheck_command() {
  std::vector<Flag> flags = joined({subject_flags(), search_flags(), report_flags()});
  std::erase_if(flags, [](const Flag& flag) {
    return contains({"--contract", "--arg", "--python", "--require"}, flag.names) ||
           contains(script_flags(), flag.names) || contains(access_flags(), flag.names);
  });
  return {"selfcheck",
          {"[KIND]"},
          "holds impl to reference: every kind, both groups",
          flags,
          run_selfcheck};
}

Command check_command() {
  return {"check",
          {"[KIND]", "[SUBJECT]"},
          "searches for faults in a subject, or in each in rankcheck.toml",
          joined({subject_flags(),
                  search_flags(),
                  {{"--seeds", "N", "searches N times, with seeds from --seed up"}},
                  labels_flags(),
                  config_flags(),
                  report_flags()}),
          run_check,
          true};
}

Command replay_command() {
  return {"replay",
          {"FIXTURE", "SUBJECT"},
          "runs a saved case again",
          joined({subject_flags(), report_flags()}),
          run_replay,
          true};
}

}  // namespace rankcheck::tools
