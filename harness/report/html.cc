#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/report/markup.h>
#include <rankcheck/harness/report/page_style.h>
#include <rankcheck/harness/report/render.h>
#include <rankcheck/harness/search/verdict.h>

namespace rankcheck::harness {
namespace {

constexpr size_t kMaxShownCaseBytes = 8000;
constexpr size_t kMaxShownTrails = 16;

std::string badge(std::string_view word) {
  return fmt::format("<span class=\"verdict {0}\">{0}</span>", word);
}

std::string badge(const Report& report) {
  return badge(report.error.empty() ? name_of(verdict_of(report)) : "error");
}

std::string badge(const PropertyReport& property) {
  return badge(property.known.empty() ? name_of(verdict_of(property.status)) : "known");
}

std::string fact(std::string_view term, const std::string& text) {
  return text.empty() ? "" : fmt::format("<dt>{}</dt><dd>{}</dd>\n", term, escaped(text));
}

std::string folded(std::string_view summary, const std::string& content) {
  return fmt::format("<details><summary>{}</summary>{}</details>\n", summary, content);
}

std::string finding_html(const Report& report, const PropertyReport& property,
                         const Finding& finding) {
  std::string html;
  const bool has_calls =
      std::ranges::any_of(finding.ranks, [](const RankStory& rank) { return !rank.calls.empty(); });
  if (property.name == kCompletes) html += draw_timeline(finding.ranks);
  html += draw_evidence(finding.evidence) + "<dl>";
  html += fact(report.replayed || finding.flaky ? "case" : "smallest case", finding.summary);
  html += fact("inputs", finding.listing);
  for (const auto& [name, headline] : finding.also) {
    html += fact("also breaks", fmt::format("{}: {}", name, headline));
  }
  html += fact(report.launched.is_null() ? "on Gloo" : "launched", finding.on_gloo);
  for (const std::string& hint : finding.hints) html += fact("hint", hint);
  if (finding.replay.empty()) html += fact("saved", finding.fixture);
  html += "</dl>\n";
  if (!finding.replay.empty()) html += "<pre class=command>" + escaped(finding.replay) + "</pre>\n";
  if (property.name != kCompletes && has_calls) {
    html += folded("The ranks' calls", draw_timeline(finding.ranks));
  }
  for (size_t rank = 0; rank < std::min(finding.ranks.size(), kMaxShownTrails); ++rank) {
    const auto& trail = finding.ranks[rank].trail;
    if (!trail) continue;
    html += folded(
        fmt::format("Rank {}'s stack and output, after {}", rank, counted(trail->steps, "step")),
        fmt::format("<pre>{}</pre><pre>{}</pre>",
                    escaped(fmt::to_string(fmt::join(trail->stack, "\n"))),
                    escaped(trail->output)));
  }
  const std::string data = excerpt(to_readable_text(finding.counterexample), kMaxShownCaseBytes);
  return html + folded("The case as JSON", "<pre>" + escaped(data) + "</pre>");
}

std::string problem_html(const Report& report, const PropertyReport& property) {
  const size_t end = property.message.find('\n');
  std::string html = fmt::format("<article><h3>{} {}: {}</h3>\n", badge(property),
                                 escaped(property.name), escaped(property.message.substr(0, end)));
  if (!property.known.empty()) html += "<dl>" + fact("known because", property.known) + "</dl>";
  if (end != std::string::npos) {
    html += "<pre>" + escaped(property.message.substr(end + 1)) + "</pre>\n";
  }
  if (property.finding) html += finding_html(report, property, *property.finding);
  return html + "</article>\n";
}

std::string facts_html(const Report& report) {
  Names terms;
  for (const Contract::Term& term : report.contract.terms()) {
    if (!term.is_quiet) terms.push_back(describe_term(term));
  }
  Names versions;
  for (const auto& [name, version] : report.versions.items()) {
    versions.push_back(fmt::format(
        "{} {}", name, version.is_string() ? version.get<std::string>() : to_text(version)));
  }
  std::string html = fact("subject", fmt::format("{} ({})", report.subject, report.kind));
  if (!report.error.empty()) return "<dl>" + html + "</dl>\n";
  html += fact("contract", fmt::to_string(fmt::join(terms, " · ")));
  html += fact("ran", fmt::format("{} on sim and {} on real ranks{}",
                                  counted(report.sim_cases, "case"), report.real_cases,
                                  report.replayed ? "" : fmt::format(", seed {}", report.seed)));
  html += fact("with", fmt::to_string(fmt::join(versions, ", ")));
  Names tried;
  for (const auto& [name, values] : report.tried.items()) {
    tried.push_back(
        values.is_array()
            ? fmt::format("{} {}", name, fmt::join(values.get<Names>(), ", "))
            : fmt::format("{} {} to {}", name, to_text(values["min"]), to_text(values["max"])));
  }
  html += fact("tried", fmt::to_string(fmt::join(tried, " · ")));
  html += fact("saw", report.saw_in_words);
  html += fact("time", describe_time(report));
  html += fact("not tried", fmt::to_string(fmt::join(report.untried, " · ")));
  html += fact("not reached", fmt::to_string(fmt::join(describe_unreached(report), ", ")));
  html += fact("stopped", report.stopped);
  for (const std::string& warning : report.warnings) html += fact("warning", warning);
  return "<dl>" + html + "</dl>\n";
}

std::string check_html(const Report& report, size_t number) {
  std::string html = fmt::format("<section id=check-{}><h2>{} {}</h2>\n{}", number, badge(report),
                                 escaped(report.title()), facts_html(report));
  if (!report.error.empty()) html += "<article><pre>" + escaped(report.error) + "</pre></article>";
  std::string rows;
  for (const PropertyReport& property : report.properties) {
    if (property.needs_explaining()) {
      html += problem_html(report, property);
    }
    const std::string extent = verdict_of(property.status) == Verdict::kSkipped
                                   ? property.message
                                   : counted(property.cases, "case");
    rows += fmt::format("<tr><td>{}</td><th scope=row>{}</th><td class=quiet>{}</td></tr>\n",
                        badge(property), escaped(property.name), escaped(extent));
  }
  if (!rows.empty()) html += "<table class=properties>\n" + rows + "</table>\n";
  for (const std::string& note : report.notes)
    html += "<pre class=quiet>" + escaped(note) + "</pre>\n";
  return html + "</section>\n";
}

}  // namespace

std::string render_html(const std::vector<Report>& reports) {
  std::string contents;
  std::string checks;
  for (size_t index = 0; index < reports.size(); ++index) {
    contents += fmt::format("<li>{} <a href=\"#check-{}\">{}</a></li>\n", badge(reports[index]),
                            index + 1, escaped(reports[index].title()));
    checks += check_html(reports[index], index + 1);
  }
  const std::string score =
      fmt::format("{} of {} passed", count_passed(reports), counted(std::ssize(reports), "check"));
  return fmt::format(
      R"(<!doctype html>
<html lang=en>
<head>
<meta charset=utf-8>
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<meta name=viewport content="width=device-width, initial-scale=1">
<title>rankcheck: {0}</title>
<style>{1}</style>
</head>
<body>
<h1>{2} rankcheck: {0}</h1>
{3}<main>
{4}</main>
</body>
</html>
)",
      score, kPageStyle, badge(name_of(verdict_of(reports))),
      reports.size() > 1 ? "<nav><ul>\n" + contents + "</ul></nav>\n" : "", checks);
}

}  // namespace rankcheck::harness
