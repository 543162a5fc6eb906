#include <fmt/format.h>
#include <rankcheck/harness/report/report.h>

namespace rankcheck::harness {
namespace {

constexpr int kReportFormat = 1;

void add_finding(const Finding& finding, Json& json) {
  json["counterexample"] = finding.counterexample;
  json["summary"] = finding.summary;
  if (!finding.fixture.empty()) json["fixture"] = finding.fixture;
  if (!finding.replay.empty()) json["replay"] = finding.replay;
  if (!finding.on_gloo.empty()) json["on_gloo"] = finding.on_gloo;
  json["flaky"] = finding.flaky;
  json["found_after"] = finding.found_after;
  json["hints"] = finding.hints;
  json["also"] = finding.also;
  Json ranks = Json::array();
  for (const RankStory& rank : finding.ranks) {
    Json calls = Json::array();
    for (const CallRecord& call : rank.calls) {
      calls.push_back({{"call", call.text}, {"where", call.where}, {"met", call.met}});
    }
    ranks.push_back({{"ending", rank.ending}, {"where", rank.where}, {"calls", calls}});
  }
  json["ranks"] = ranks;
}

Json check_to_json(const Report& report) {
  Names inferred;
  for (const Contract::Term& term : report.contract.terms()) {
    if (term.source == Contract::Source::kInferred) inferred.push_back(term.key);
  }
  Json properties = Json::array();
  for (const PropertyReport& property : report.properties) {
    Json json = {
        {"name", property.name}, {"verdict", name_of(property.verdict)}, {"cases", property.cases}};
    if (!property.message.empty()) json["message"] = property.message;
    if (!property.known.empty()) json["known"] = property.known;
    if (property.finding) add_finding(*property.finding, json);
    properties.push_back(std::move(json));
  }
  Json json = {{"kind", report.kind},
               {"subject", report.subject},
               {"verdict", name_of(report.verdict)},
               {"seed", report.seed},
               {"contract", report.contract.to_json()},
               {"inferred", inferred},
               {"versions", report.versions},
               {"cases", {{"sim", report.sim_cases}, {"gloo", report.gloo_cases}}},
               {"search_seconds", report.search_seconds},
               {"properties", properties},
               {"notes", report.notes},
               {"warnings", report.warnings}};
  if (!report.launched.is_null()) {
    json["cases"].update({{"gloo", 0}, {"launched", report.gloo_cases}});
    json["launched"] = report.launched;
  }
  if (!report.name.empty()) json["name"] = report.name;
  if (!report.error.empty()) json["error"] = report.error;
  if (!report.stopped.empty()) json["stopped"] = report.stopped;
  return json;
}

// The character at the start of valid UTF-8, if it reorders or breaks lines or XML forbids it.
std::optional<uint32_t> unruly_character(std::string_view text) {
  if ((text[0] & 0xF0) != 0xE0) return std::nullopt;
  const uint32_t code = (text[0] & 0x0F) << 12 | (text[1] & 0x3F) << 6 | (text[2] & 0x3F);
  const bool is_unruly =
      (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069) || code >= 0xFFFE;
  return is_unruly ? std::optional(code) : std::nullopt;
}

}  // namespace

const char* name_of(Verdict verdict) {
  constexpr const char* kNames[] = {"pass", "fail", "inconclusive", "skipped"};
  return kNames[static_cast<int>(verdict)];
}

Verdict overall(const std::vector<Report>& reports) {
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(reports, verdict, &Report::verdict);
  };
  if (count(Verdict::kFail) > 0) return Verdict::kFail;
  return !reports.empty() && count(Verdict::kPass) == std::ssize(reports) ? Verdict::kPass
                                                                          : Verdict::kInconclusive;
}

Json to_json(const std::vector<Report>& reports, uint64_t seed) {
  Json checks = Json::array();
  for (const Report& report : reports) checks.push_back(check_to_json(report));
  return {{"format", kReportFormat},
          {"verdict", name_of(overall(reports))},
          {"seed", seed},
          {"checks", checks}};
}

std::string printable(std::string_view text) {
  // A round trip through JSON replaces whatever is not UTF-8.
  const std::string valid = Json::parse(to_text(Json(text)));
  std::string shown;
  for (size_t at = 0; at < valid.size(); ++at) {
    const auto byte = static_cast<uint8_t>(valid[at]);
    if (byte == 0xC2 && static_cast<uint8_t>(valid[at + 1]) < 0xA0) {
      shown += fmt::format("\\x{:02x}", static_cast<uint8_t>(valid[++at]));
    } else if ((byte < 0x20 && byte != '\n') || byte == 0x7F) {
      shown += fmt::format("\\x{:02x}", byte);
    } else if (const auto code = unruly_character(std::string_view(valid).substr(at))) {
      shown += fmt::format("\\u{:04x}", *code);
      at += 2;
    } else {
      shown += valid[at];
    }
  }
  return shown;
}

std::string shell_word(std::string_view word) {
  const auto is_safe = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 ||
           std::string_view("_-./:=,+@%").find(c) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_safe)) return std::string(word);
  // Shown in plain quotes, such a word would no longer be itself.
  if (printable(word) != word || word.find('\n') != std::string::npos) {
    std::string spelled = "$'";
    for (const char c : word) {
      spelled += is_safe(c) ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
    }
    return spelled + "'";
  }
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

}  // namespace rankcheck::harness
