#include <fmt/format.h>
#include <rankcheck/harness/report/markup.h>

namespace rankcheck::harness {
namespace {

// Readers merge tests that have one name.
std::string numbered(const std::string& name, std::map<std::string, int>& seen) {
  const int count = ++seen[name];
  return count == 1 ? name : fmt::format("{} ({})", name, count);
}

class Suite {
 public:
  Suite(const Report& report, std::string name) : report_(report), name_(std::move(name)) {
    for (const PropertyReport& property : report.properties) add(property);
    // No reader may show green for a check that did not pass.
    if (report.verdict == Verdict::kPass || counts_["failure"] + counts_["error"] > 0) return;
    const std::string cause = !report.error.empty()     ? report.error
                              : !report.stopped.empty() ? "the search ended " + report.stopped
                                                        : "too little was checked for a pass";
    add("check", "error", cause, render_text(report, false));
  }

  std::string xml(std::map<std::string, int>& totals) {
    for (const auto& [sort, count] : counts_) totals[sort] += count;
    std::string properties =
        fmt::format("      <property name=\"seed\" value=\"{}\"/>\n", report_.seed);
    for (const Contract::Term& term : report_.contract.terms()) {
      properties += fmt::format("      <property name=\"contract.{}\" value=\"{}\"/>\n",
                                escaped(term.key), escaped(term.value));
    }
    return fmt::format(
        "  <testsuite name=\"{}\" {} skipped=\"{}\" time=\"{:.3f}\">\n"
        "    <properties>\n{}    </properties>\n{}"
        "    <system-out>{}</system-out>\n  </testsuite>\n",
        escaped(name_), attributes(counts_), counts_["skipped"], report_.search_seconds, properties,
        tests_, escaped(render_text(report_, false)));
  }

  static std::string attributes(std::map<std::string, int>& counts) {
    return fmt::format(R"(tests="{}" failures="{}" errors="{}")", counts["all"], counts["failure"],
                       counts["error"]);
  }

 private:
  // As the terminal shows it, under the check's heading.
  std::string text_of(const PropertyReport& property) const {
    Report alone = report_;
    alone.properties = {property};
    alone.notes.clear();
    return render_text(alone, false);
  }

  void add(const PropertyReport& property) {
    if (property.verdict == Verdict::kPass) {
      add(property.name, "", "", "");
    } else if (property.verdict == Verdict::kSkipped) {
      add(property.name, "skipped", property.message.empty() ? "no case applied" : property.message,
          "");
    } else if (!property.known.empty()) {
      add(property.name, "skipped", "known failure: " + property.known, text_of(property));
    } else {
      add(property.name, property.verdict == Verdict::kFail ? "failure" : "error", property.message,
          text_of(property));
    }
  }

  // `sort` is the element that says how the test ended, or empty for a pass.
  void add(const std::string& name, const std::string& sort, const std::string& message,
           const std::string& text) {
    ++counts_["all"];
    ++counts_[sort];
    const auto shares = std::max<size_t>(report_.properties.size(), 1);
    tests_ += fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.3f}")", escaped(name_),
                          escaped(numbered(name, names_)),
                          report_.search_seconds / static_cast<double>(shares));
    tests_ += sort.empty()
                  ? "/>\n"
                  : fmt::format(">\n      <{0} message=\"{1}\">{2}</{0}>\n    </testcase>\n", sort,
                                escaped(message.substr(0, message.find('\n'))), escaped(text));
  }

  const Report& report_;
  std::string name_;
  std::string tests_;
  std::map<std::string, int> counts_;
  std::map<std::string, int> names_;
};

}  // namespace

std::string render_junit(const std::vector<Report>& reports) {
  std::map<std::string, int> totals;
  std::map<std::string, int> names;
  std::string suites;
  for (const Report& report : reports) {
    suites += Suite(report, numbered(title_of(report), names)).xml(totals);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"rankcheck\" {}>\n{}"
      "</testsuites>\n",
      Suite::attributes(totals), suites);
}

}  // namespace rankcheck::harness
