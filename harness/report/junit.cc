#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/report/render.h>
#include <rankcheck/harness/search/verdict.h>

#include <pugixml.hpp>
#include <sstream>

namespace rankcheck::harness {
namespace {

// Readers merge tests that have one name.
std::string numbered(const std::string& name, std::map<std::string, int>& seen) {
  const int count = ++seen[name];
  return count == 1 ? name : fmt::format("{} ({})", name, count);
}

// XML has no way to write most control characters.
void set(pugi::xml_node node, const char* name, const std::string& value) {
  node.append_attribute(name) = printable(value).c_str();
}

void set_counts(pugi::xml_node node,
                std::initializer_list<std::pair<const char*, const char*>> attributes) {
  for (const auto& [attribute, path] : attributes)
    set(node, attribute, std::to_string(node.select_nodes(path).size()));
}

struct Test {
  std::string name;
  const char* ending = nullptr;  // the element that says how it ended; null for a pass
  std::string message;
  std::string text;
};

Test test_of(const Report& report, const PropertyReport& property) {
  if (property.status == Status::kHeld) return {property.name};
  if (!property.needs_explaining()) return {property.name, "skipped", property.message};
  // As the terminal shows it, under the check's heading.
  Report alone = report;
  alone.properties = {property};
  alone.notes.clear();
  const std::string text = render_text(alone, false);
  if (property.status == Status::kKnown)
    return {property.name, "skipped", "known failure: " + property.known, text};
  return {property.name, property.status == Status::kFailed ? "failure" : "error", property.message,
          text};
}

std::vector<Test> tests_of(const Report& report) {
  std::vector<Test> tests;
  for (const PropertyReport& property : report.properties)
    tests.push_back(test_of(report, property));
  // No reader may show green for a check that did not pass.
  if (verdict_of(report) == Verdict::kInconclusive && report.count(Status::kInDoubt) == 0) {
    const std::string cause = !report.error.empty()     ? report.error
                              : !report.stopped.empty() ? "the search ended " + report.stopped
                                                        : "too little was checked for a pass";
    tests.push_back({"check", "error", cause, render_text(report, false)});
  }
  return tests;
}

void write_suite(const Report& report, const std::string& name, pugi::xml_node suite) {
  pugi::xml_node settings = suite.append_child("properties");
  const auto add_setting = [&](const std::string& key, const std::string& value) {
    const pugi::xml_node setting = settings.append_child("property");
    set(setting, "name", key);
    set(setting, "value", value);
  };
  add_setting("seed", std::to_string(report.seed));
  for (const Contract::Term& term : report.contract.terms()) {
    if (!term.is_quiet) add_setting("contract." + term.key, term.value);
  }
  if (!report.saw.is_null()) add_setting("saw", to_text(report.saw));
  add_setting("tried", to_text(report.tried));
  add_setting("untried", fmt::to_string(fmt::join(report.untried, "; ")));
  add_setting("unreached", fmt::to_string(fmt::join(describe_unreached(report), ", ")));

  const auto shares = static_cast<double>(std::max<size_t>(report.properties.size(), 1));
  std::map<std::string, int> names;
  for (const Test& test : tests_of(report)) {
    pugi::xml_node element = suite.append_child("testcase");
    set(element, "classname", name);
    set(element, "name", numbered(test.name, names));
    set(element, "time", fmt::format("{:.3f}", report.search_seconds / shares));
    if (test.ending == nullptr) continue;
    const pugi::xml_node ending = element.append_child(test.ending);
    set(ending, "message", test.message.substr(0, test.message.find('\n')));
    ending.text() = test.text.c_str();
  }
  suite.append_child("system-out").text() = render_text(report, false).c_str();
  set(suite, "name", name);
  set_counts(suite, {{"tests", "testcase"},
                     {"failures", "*/failure"},
                     {"errors", "*/error"},
                     {"skipped", "*/skipped"}});
  set(suite, "time", fmt::format("{:.3f}", report.search_seconds));
}

}  // namespace

std::string render_junit(const std::vector<Report>& reports) {
  pugi::xml_document document;
  pugi::xml_node suites = document.append_child("testsuites");
  std::map<std::string, int> names;
  for (const Report& report : reports)
    write_suite(report, numbered(report.title(), names), suites.append_child("testsuite"));
  set(suites, "name", "rankcheck");
  set_counts(suites, {{"tests", "//testcase"}, {"failures", "//failure"}, {"errors", "//error"}});
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

}  // namespace rankcheck::harness
