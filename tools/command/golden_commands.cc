// golden generate, golden record and golden verify.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/model/recorder.h>
#include <rankcheck/harness/recording/recording.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/tools/command/installation.h>
#include <rankcheck/tools/command/reporter.h>
#include <rankcheck/tools/command/subjects.h>

namespace rankcheck::tools {
namespace {

using namespace harness;
namespace fs = std::filesystem;

// Further failures are only named; the report files have them all.
constexpr size_t kMaxExplained = 8;

std::vector<Flag> output_flags() {
  return {{"-o,--output", "DIR", "the folder to write to (required)"},
          {"--force", "", "replaces files that are there"}};
}

std::vector<Flag> flags_of(std::initializer_list<std::vector<Flag>> lists) {
  std::vector<Flag> flags;
  for (const auto& list : lists) flags.insert(flags.end(), list.begin(), list.end());
  std::erase_if(flags, [](const Flag& flag) {
    return contains({"--labels", "--column", "--device", "--backend", "--fail-fast"}, flag.names);
  });
  for (Flag& flag : flags) {
    if (flag.names == "--group") flag.help = "sim, gloo, or both (default)";
  }
  return flags;
}

fs::path output_folder(const Invocation& invocation) {
  const fs::path folder = invocation.last("--output").value_or("");
  if (folder.empty()) throw UsageError("say which folder to write to: -o DIR");
  std::error_code ignored;
  if (fs::exists(folder, ignored) && !fs::is_directory(folder, ignored)) {
    throw UsageError(folder.string() + " is not a folder");
  }
  return folder;
}

Request request_for(const Invocation& invocation, const std::string& kind,
                    const std::string& subject) {
  if (invocation.last("--group") == "launched") {
    throw UsageError("fixtures have their own world sizes, so they can't run on launched ranks");
  }
  Request request = read_request(invocation);
  request.kind = &properties::kind_named(kind);
  request.subject = subject;
  recorder_of(*request.kind);
  return request;
}

ExitCode run_generate(const Invocation& invocation) {
  const std::string format = invocation.last("--format").value_or("json");
  require_choice("format", format, {"json", "safetensors"});
  Names arguments = {"--output=" + output_folder(invocation).string(), "--format=" + format};
  if (invocation.has("--force")) arguments.emplace_back("--force");
  become_module("rankcheck._golden", arguments);
}

ExitCode run_record(const Invocation& invocation) {
  Request request = request_for(invocation, invocation.operands[0], invocation.operands[1]);
  // The same subject gives the same file.
  if (!invocation.has("--seed")) request.options.seed = 0;
  const fs::path path = output_folder(invocation) / (request.kind->name + ".json");
  const auto require_free = [&] {
    std::error_code ignored;
    if (invocation.has("--force") || !fs::exists(fs::symlink_status(path, ignored))) return;
    throw UsageError(path.string() + " exists; --force replaces it");
  };
  require_free();
  const Recording recording = record(*request.kind, *start_ranks(request), request.options);
  for (const auto& [reason, count] : recording.left_out) {
    fmt::print("{} left out: {}\n", counted(count, "case"), printable(reason));
  }
  const std::vector<SavedCase>& cases = recording.fixture.cases;
  const auto refusals =
      std::ranges::count_if(cases, [](const SavedCase& saved) { return !saved.refused.empty(); });
  if (refusals == std::ssize(cases)) {
    fmt::print("Nothing was written: no case gave a result. `rankcheck check {} {}` says why.\n",
               request.kind->name, printable(shell_word(request.subject)));
    return kInconclusive;
  }
  const std::string text = format_fixture(recording.fixture);
  if (text.size() > kMaxFixtureBytes) {
    throw UsageError(
        fmt::format("the recording would be past the limit of {} MiB; use fewer --cases",
                    kMaxFixtureBytes >> 20));
  }
  require_free();
  write_file(path, text);
  fmt::print("recorded {}{} in {}\n", counted(std::ssize(cases), "case"),
             refusals > 0 ? fmt::format(" ({} refused)", refusals) : "", printable(path.string()));
  return kPassed;
}

// For the terminal: the cases that did not pass, and the counts.
Report condensed(Report report) {
  std::erase_if(report.properties,
                [](const PropertyReport& each) { return !each.needs_explaining(); });
  Names others;
  for (size_t i = kMaxExplained; i < report.properties.size(); ++i) {
    others.push_back(report.properties[i].name);
  }
  if (others.empty()) return report;
  report.properties.resize(kMaxExplained);
  report.warnings.push_back(
      fmt::format("These did not pass either, and --json says how: {}", fmt::join(others, ", ")));
  return report;
}

ExitCode run_verify(const Invocation& invocation) {
  const Request request = request_for(invocation, invocation.operands[1], invocation.operands[2]);
  Names kinds;
  for (const Kind* kind : properties::kinds()) kinds.push_back(kind->name);
  const auto fixtures = read_fixtures(invocation.operands[0], *request.kind, kinds);
  const auto make = [&](const Declarations& contract) {
    Request own = request;
    own.options.contract = contract;
    return start_ranks(own);
  };
  const bool is_ours = is_native_subject(request.subject);
  Reporter reporter(invocation);
  const Report report =
      verify(*request.kind, {request.subject, make, is_ours, is_ours && request.arguments.empty()},
             fixtures, request.options);
  reporter.add(report, condensed(report));
  return reporter.finish();
}

}  // namespace

Command golden_generate_command() {
  return {"golden generate",
          {},
          "writes fixtures from real torch and Gloo",
          flags_of({output_flags(),
                    {{"--format", "json|safetensors", "safetensors also exports the tensors"}}}),
          run_generate};
}

Command golden_record_command() {
  std::vector<Flag> flags = flags_of({output_flags(), subject_flags(), search_flags()});
  for (Flag& flag : flags) {
    if (flag.names == "--cases") flag.help = "how many cases to record (default 100)";
    if (flag.names == "--seed") flag.help = "chooses other cases (default 0)";
  }
  return {"golden record",
          {"KIND", "SUBJECT"},
          "writes fixtures from a subject as it is today",
          flags,
          run_record};
}

Command golden_verify_command() {
  return {"golden verify",
          {"DIR", "KIND", "SUBJECT"},
          "holds a subject to fixtures",
          flags_of({subject_flags(), report_flags()}),
          run_verify};
}

}  // namespace rankcheck::tools
