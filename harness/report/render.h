// Internal. Reports in each of their forms.
#pragma once

#include <rankcheck/harness/model/report.h>

namespace rankcheck::harness {

// "1.4 s of CPU in 4 runs"; empty unless it is of a program.
std::string describe_time(const Report& report);
// "rows=equal", or "gradient=sum (inferred)".
std::string describe_term(const Contract::Term& term);
// The lines that no case ran, with neighbours joined: "loss.py:12", "loss.py:20-23". For a
// program, a few of its branches.
Names describe_unreached(const Report& report);

// As the terminal shows it.
std::string render_text(const Report& report, bool colour);

// The format is released: docs/ci.md describes it.
Json to_json(const std::vector<Report>& reports, uint64_t seed);

// A suite for each check, and a test for each property. Doubt is an error, and a known failure is
// skipped.
std::string render_junit(const std::vector<Report>& reports);

// One page that loads nothing and runs no script.
std::string render_html(const std::vector<Report>& reports);

}  // namespace rankcheck::harness
