#include <fmt/format.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/process/peer.h>
#include <rankcheck/harness/report/render.h>
#include <rankcheck/harness/search/verdict.h>
#include <rankcheck/tools/command/launched.h>
#include <rankcheck/tools/command/progress.h>
#include <rankcheck/tools/command/reporter.h>
#include <rankcheck/tools/command/subjects.h>
#include <unistd.h>

namespace rankcheck::tools {
namespace {

using namespace harness;

bool wants_colour() {
  const char* refusal = std::getenv("NO_COLOR");
  return is_terminal(STDOUT_FILENO) && (refusal == nullptr || *refusal == '\0');
}

// The report files must be written even if this fails. run_command_line looks at the stream.
void print_out(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

Report check_or_excuse(const Request& request, const std::function<Report()>& run) {
  try {
    return run();
  } catch (const UsageError& error) {
    return {.kind = request.kind->name,
            .subject = request.subject,
            .seed = request.options.seed,
            .error = error.what()};
  }
}

}  // namespace

std::vector<Flag> report_flags() {
  return {
      {"--json", "FILE", "also writes the report as JSON"},
      {"--junit", "FILE", "also writes it as JUnit XML"},
      {"--html", "FILE", "also writes it as one web page, which draws each counterexample"},
  };
}

Reporter::Reporter(const Invocation& invocation) : invocation_(invocation) {}

void Reporter::add(const Report& report, const Report& shown) {
  reports_.push_back(report);
  print_out(render_text(shown, wants_colour()));
}

void Reporter::check(const Request& request) { run(request, harness::check); }

void Reporter::check_seeds(Request request, int64_t count) {
  if (request.cluster != nullptr) throw UsageError("--seeds cannot be used with --group launched");
  const auto ranks = start_with_own_settings(request);
  for (Report& report : harness::check_seeds(*request.kind, *ranks, request.options, count)) {
    reports_.push_back(std::move(report));
    show_last(request, {});
  }
}

void Reporter::replay(const Request& request) { run(request, harness::replay); }

void Reporter::check_among_others(const Request& request, const Amend& amend) {
  run(request, harness::check, amend);
}

void Reporter::run(Request request, Report (*how)(const Kind&, Ranks&, const CheckOptions&),
                   const Amend& amend) {
  if (is_follower()) return follow(request);
  if (!reports_.empty() && is_interrupted()) return;
  {
    ProgressLine progress(request.kind->is_program);
    request.options.progress = [&](const std::string& text) { progress.show(text); };
    request.options.on_found = [&](const std::string& brief) { progress.tell_of_fault(brief); };
    const auto conduct = [&] {
      const auto ranks = start_with_own_settings(request);
      return how(*request.kind, *ranks, request.options);
    };
    // Launched ranks must end together, so there the first error is the last.
    const bool may_go_on = amend && request.cluster == nullptr;
    reports_.push_back(may_go_on ? check_or_excuse(request, conduct) : conduct());
  }
  show_last(request, amend);
}

void Reporter::show_last(const Request& request, const Amend& amend) {
  for (PropertyReport& property : reports_.back().properties) {
    auto& finding = property.finding;
    if (finding && !finding->fixture.empty())
      finding->replay = request.cluster != nullptr
                            ? launched_replay_line(request, reports_.back(), *finding)
                            : replay_line(request, finding->fixture, reports_.back().steps_in_time);
  }
  if (amend) amend(reports_.back());
  print_out((reports_.size() > 1 ? "\n" : "") + render_text(reports_.back(), wants_colour()));
}

ExitCode Reporter::finish() {
  if (is_follower()) return kInconclusive;  // until rank 0 tells its own
  if (is_interrupted() && verdict_of(reports_) == Verdict::kPass)
    reports_.back().stopped = "by an interrupt";
  const Verdict verdict = verdict_of(reports_);
  if (reports_.size() > 1) {
    print_out(fmt::format("\n{} of {} passed\n", count_passed(reports_),
                          counted(std::ssize(reports_), "check")));
  }
  if (const auto path = invocation_.last("--json")) {
    const Json json = to_json(reports_, reports_.empty() ? 0 : reports_[0].seed);
    write_file(*path, to_readable_text(json) + "\n");
  }
  if (const auto path = invocation_.last("--junit")) write_file(*path, render_junit(reports_));
  if (const auto path = invocation_.last("--html")) write_file(*path, render_html(reports_));
  if (!std::ranges::all_of(reports_, &std::string::empty, &Report::error)) return kWrongUsage;
  return verdict == Verdict::kPass ? kPassed : verdict == Verdict::kFail ? kFailed : kInconclusive;
}

}  // namespace rankcheck::tools
