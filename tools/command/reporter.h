// Internal. Runs a command's checks, and shows and saves their reports.
#pragma once

#include <rankcheck/tools/command/request.h>

namespace rankcheck::tools {

std::vector<Flag> report_flags();

class Reporter {
 public:
  explicit Reporter(const Invocation& invocation);

  // A report that was made elsewhere, and what to print of it.
  void add(const harness::Report& report, const harness::Report& shown);

  // Each prints its report as soon as it is done.
  void check(const Request& request);
  void check_seeds(Request request, int64_t count);
  void replay(const Request& request);

  // Here a subject that cannot be loaded is the report's `error`, so that other checks still run.
  // `amend` may change the report before it is printed.
  using Amend = std::function<void(harness::Report&)>;
  void check_among_others(const Request& request, const Amend& amend);

  // Writes the report files.
  ExitCode finish();

 private:
  void run(Request request,
           harness::Report (*how)(const harness::Kind&, harness::Ranks&,
                                  const harness::CheckOptions&),
           const Amend& amend = {});

  void show_last(const Request& request, const Amend& amend);

  const Invocation& invocation_;
  std::vector<harness::Report> reports_;
};

}  // namespace rankcheck::tools
