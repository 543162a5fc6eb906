// Internal. Reports as JUnit XML and as a web page.
#pragma once

#include <rankcheck/harness/model/report.h>

namespace rankcheck::harness {

// A suite for each check, and a test for each property. Doubt is an error, and a known failure is
// skipped.
std::string render_junit(const std::vector<Report>& reports);

// One page that loads nothing and runs no script.
std::string render_html(const std::vector<Report>& reports);

// `text` as the content of an element or of a quoted attribute, in XML or HTML.
std::string escaped(std::string_view text);

// The check's own name, or else "KIND[SUBJECT]".
std::string title_of(const Report& report);

}  // namespace rankcheck::harness
