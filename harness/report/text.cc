#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/report/render.h>

#include <span>
#include <sstream>

namespace rankcheck::harness {
namespace {

constexpr size_t kWidth = 100;
constexpr size_t kMaxRanksShown = 8;
constexpr std::string_view kMargin = "      ";

enum Style { kPlain = 0, kBold = 1, kRed = 31, kGreen = 32, kYellow = 33, kCyan = 36 };

// Everything is written through here, so a subject's text cannot start a line of its own or reach
// the terminal as anything but text.
class Page {
 public:
  explicit Page(bool colour) : colour_(colour) {}

  void block(std::string_view label, Style style, const std::string& text) {
    text_ += colour_ && style != kPlain
                 ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(style), label)
                 : std::string(label);
    text_.append(label.size() + 2 > kMargin.size() ? 2 : kMargin.size() - label.size(), ' ');
    for (const char c : printable(text)) {
      text_ += c;
      if (c == '\n') text_ += kMargin;
    }
    text_ += '\n';
  }
  void line(const std::string& text) { block("", kPlain, text); }
  void gap() { text_ += '\n'; }
  const std::string& text() const { return text_; }

 private:
  bool colour_;
  std::string text_;
};

std::string wrapped(const std::string& text) {
  if (text.find('\n') != std::string::npos) return text;  // already laid out
  std::istringstream words(masked(text));
  std::string lines;
  size_t start = 0;
  for (std::string word; words >> word; lines += word) {
    if (lines.empty()) continue;
    const bool fits = kMargin.size() + lines.size() - start + 1 + word.size() <= kWidth;
    lines += fits ? ' ' : '\n';
    if (!fits) start = lines.size();
  }
  return lines;
}

void write_heading(const Report& report, Page& page) {
  std::string heading = report.subject;
  for (const auto& [name, version] : report.versions.items()) {
    heading += fmt::format("   {} {}", name,
                           version.is_string() ? version.get<std::string>() : to_text(version));
  }
  if (!report.replayed) heading += fmt::format("   seed {}", report.seed);
  if (!report.name.empty() && report.name != report.kind + "[" + report.subject + "]") {
    page.block("check", kBold, report.name);
  }
  page.block(report.kind, kBold, heading);
  if (!report.error.empty()) return;
  Names terms;
  for (const Contract::Term& term : report.contract.terms()) {
    // A kind lists its weightiest keys first; the other defaults are left to `rankcheck list`.
    const bool is_default = term.is_default && term.source != Contract::Source::kInferred &&
                            term.source != Contract::Source::kUnfit;
    if (term.is_quiet || (is_default && terms.size() >= 3)) continue;
    terms.push_back(describe_term(term));
  }
  if (!terms.empty()) page.block("contract", kPlain, fmt::to_string(fmt::join(terms, "  ")));
  page.gap();
}

constexpr size_t kMaxTrailsShown = 4;
constexpr size_t kLastCalls = 2;
constexpr size_t kLastLines = 3;

// The rank's last different calls before the ranks parted.
Names last_calls(const RankStory& rank) {
  Names calls;
  for (const CallRecord& call : rank.calls) {
    if (!call.met) break;
    std::string text = fmt::format("{} at {}", call.text, call.where);
    std::erase(calls, text);
    calls.push_back(std::move(text));
  }
  calls.erase(calls.begin(), calls.end() - std::min<ptrdiff_t>(kLastCalls, std::ssize(calls)));
  return calls;
}

void write_last_calls(const Names& calls, const std::string& lead, Page& page) {
  for (size_t index = 0; index < calls.size(); ++index)
    page.line(fmt::format("{:>{}} {}", index == 0 ? lead : "then", lead.size(), calls[index]));
}

void write_trail(const RankStory& rank, const Trail& trail, bool has_own_calls, Page& page) {
  if (trail.stack.size() > 1) {
    page.line(fmt::format("          called from {}",
                          fmt::join(trail.stack.rbegin() + 1, trail.stack.rend(), ", from ")));
  }
  if (has_own_calls) write_last_calls(last_calls(rank), "          its last calls:", page);
}

// Of the rank that printed it; a line that another rank has printed too is shown once.
void write_output(const Finding& finding, Page& page) {
  std::set<std::string> shown;
  for (size_t rank = 0; rank < std::min(finding.ranks.size(), kMaxTrailsShown); ++rank) {
    const auto& trail = finding.ranks[rank].trail;
    std::istringstream output(trail ? trail->output : "");
    Names lines;
    for (std::string line; std::getline(output, line);) {
      line.erase(0, line.rfind('\r', line.size() - 2) + 1);  // as a terminal shows a progress bar
      if (line.find_first_not_of(" \r") != std::string::npos)
        lines.push_back(excerpt(line, kWidth));
    }
    for (const std::string& line :
         std::span(lines).last(std::min(lines.size(), rank == 0 ? kLastLines : 1))) {
      if (shown.insert(line).second) page.line(fmt::format("rank {} printed: {}", rank, line));
    }
  }
}

void write_ranks(const Finding& finding, Page& page) {
  const auto ending_of = [](const RankStory& rank) {
    return rank.trail ? fmt::format("after {}, {}", counted(rank.trail->steps, "step"), rank.ending)
                      : rank.ending;
  };
  const bool has_same_calls = std::ranges::all_of(finding.ranks, [&](const RankStory& rank) {
    return rank.trail && last_calls(rank) == last_calls(finding.ranks[0]);
  });
  size_t width = 0;
  for (const RankStory& rank : finding.ranks) width = std::max(width, ending_of(rank).size());
  for (size_t index = 0; index < std::min(finding.ranks.size(), kMaxRanksShown); ++index) {
    const RankStory& rank = finding.ranks[index];
    page.line(rank.where.empty() ? fmt::format("  rank {}  {}", index, ending_of(rank))
                                 : fmt::format("  rank {}  {:{}}    {}", index, ending_of(rank),
                                               width, rank.where));
    if (rank.trail && index < kMaxTrailsShown)
      write_trail(rank, *rank.trail, !has_same_calls, page);
  }
  if (finding.ranks.size() > kMaxRanksShown) {
    page.line(fmt::format("  and {} more", finding.ranks.size() - kMaxRanksShown));
  }
  if (has_same_calls && !finding.ranks.empty())
    write_last_calls(last_calls(finding.ranks[0]), "  their last calls:", page);
}

void write_problem(const Report& report, const PropertyReport& property, Page& page) {
  const bool failed = property.status == Status::kFailed;
  const bool is_known = property.status == Status::kKnown;
  page.block(is_known ? "KNOWN"
             : failed ? "FAIL"
                      : "INCONCLUSIVE",
             failed ? kRed : kYellow, property.name + ": " + property.message);
  if (is_known) page.line("known because: " + property.known);
  if (const auto& finding = property.finding) {
    page.line((report.replayed || finding->flaky ? "case: " : "smallest case: ") +
              finding->summary);
    if (property.name == kCompletes) write_ranks(*finding, page);
    if (!finding->listing.empty()) page.line(finding->listing);
    write_output(*finding, page);
    for (const auto& [name, headline] : finding->also)
      page.line(fmt::format("also breaks {}: {}", name, headline));
    if (!finding->on_gloo.empty()) {
      page.line((report.launched.is_null() ? "on Gloo: " : "on the launched ranks: ") +
                finding->on_gloo);
    }
    for (const std::string& hint : finding->hints) page.line(hint);
    if (!finding->replay.empty()) {
      page.line("replay: " + finding->replay);
    } else if (!finding->fixture.empty()) {
      page.line("saved: " + finding->fixture);
    }
  }
  page.gap();
}

// As many of `items` as fit on two lines. The other reports have them all.
void write_few(std::string_view label, const std::string& lead, const Names& items,
               std::string_view separator, Page& page) {
  if (items.empty()) return;
  std::string text = lead + items[0];
  size_t shown = 1;
  for (; shown < items.size() && text.size() + items[shown].size() < 2 * kWidth - 50; ++shown)
    text += std::string(separator) + items[shown];
  if (shown < items.size())
    text += fmt::format("{}and {} more in --json", separator, items.size() - shown);
  page.block(label, kPlain, wrapped(text));
}

void write_summary(const Report& report, Page& page) {
  std::map<int64_t, Names, std::greater<>> held;       // by their number of cases
  std::vector<std::pair<std::string, Names>> skipped;  // by their reason
  for (const PropertyReport& property : report.properties) {
    if (property.status == Status::kHeld) held[property.cases].push_back(property.name);
    if (property.status != Status::kSkipped) continue;
    const auto alike =
        std::ranges::find(skipped, property.message, [](auto& e) { return e.first; });
    (alike != skipped.end() ? *alike : skipped.emplace_back(property.message, Names()))
        .second.push_back(property.name);
  }
  std::string where = report.sim_cases == 0 ? "on real processes" : "sim only";
  if (report.sim_cases > 0 && report.real_cases > 0) {
    where = fmt::format("{} {}on Gloo", report.real_cases,
                        report.sim_cases == report.cases ? "also " : "");
  }
  if (const Json& launched = report.launched; !launched.is_null()) {
    where = fmt::format("{} on {}, {}, {}", counted(launched.at("world"), "launched rank"),
                        counted(launched.at("hosts"), "host"), launched.value("backend", ""),
                        launched.value("device", ""));
  }
  Names parts;
  for (const auto& [cases, names] : held) {
    parts.push_back(fmt::format("{} on {}{}", fmt::join(names, ", "), counted(cases, "case"),
                                parts.empty() ? " (" + where + ")" : ""));
  }
  if (!parts.empty()) page.block("ok", kGreen, wrapped(fmt::to_string(fmt::join(parts, "; "))));
  if (!report.saw_in_words.empty()) page.block("saw", kPlain, wrapped(report.saw_in_words));
  if (report.runs > 0) page.block("time", kPlain, describe_time(report));
  for (const auto& [reason, names] : skipped)
    page.block("skip", kPlain, wrapped(fmt::format("{}: {}", fmt::join(names, ", "), reason)));
  // One saved case is not meant to cover anything.
  if (!report.replayed) {
    write_few("skip", "not tried: ", report.untried, "; ", page);
    const Names lines = describe_unreached(report);
    // A program has only a few, and the other reports have no more.
    const bool is_whole = report.is_of_program && !lines.empty();
    write_few("skip", "lines not reached: ",
              is_whole ? Names{fmt::to_string(fmt::join(lines, ", "))} : lines, ", ", page);
  }
  if (!report.stopped.empty()) {
    page.block(
        "stop", kYellow,
        fmt::format("The search ended {}, at {}.", report.stopped, counted(report.cases, "case")));
  }
  for (const std::string& warning : report.warnings) {
    const size_t end = std::min(warning.find('\n'), warning.size());
    page.block("warn", kYellow, wrapped(warning.substr(0, end)) + warning.substr(end));
  }
  for (const std::string& note : report.notes) page.block("note", kCyan, wrapped(note));
  std::vector<std::pair<std::string, std::string>> pins;
  for (const Contract::Term& term : report.contract.terms()) {
    if (term.source == Contract::Source::kInferred) pins.emplace_back(term.key, term.value);
  }
  if (!pins.empty())
    page.block("note", kCyan, "To pin what was inferred: " + report.contract.spell(pins));
}

}  // namespace

std::string describe_time(const Report& report) {
  if (report.runs == 0) return "";
  return fmt::format("{:.1f} s of CPU in {}", report.cpu_seconds, counted(report.runs, "run"));
}

std::string describe_term(const Contract::Term& term) {
  if (term.source == Contract::Source::kUnfit) return term.key + "=? (no value fits)";
  return fmt::format("{}={}{}", term.key, term.value,
                     term.source == Contract::Source::kInferred ? " (inferred)" : "");
}

Names describe_unreached(const Report& report) {
  if (report.is_of_program) return report.branches;
  Names stretches;
  const auto& lines = report.unreached;
  for (size_t first = 0, last = 0; first < lines.size(); first = ++last) {
    const auto& [file, number] = lines[first];
    while (last + 1 < lines.size() && lines[last + 1] == std::pair(file, lines[last].second + 1))
      ++last;
    stretches.push_back(last == first ? fmt::format("{}:{}", file, number)
                                      : fmt::format("{}:{}-{}", file, number, lines[last].second));
  }
  return stretches;
}

std::string render_text(const Report& report, bool colour) {
  Page page(colour);
  write_heading(report, page);
  if (!report.error.empty()) page.block("ERROR", kRed, report.error);
  for (const PropertyReport& property : report.properties) {
    if (property.needs_explaining()) {
      write_problem(report, property, page);
    }
  }
  write_summary(report, page);
  return page.text();
}

}  // namespace rankcheck::harness
