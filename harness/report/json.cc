#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/report/render.h>
#include <rankcheck/harness/search/verdict.h>

namespace rankcheck::harness {
namespace {

constexpr int kReportFormat = 1;

void add_finding(const Finding& finding, Json& json) {
  json["counterexample"] = finding.counterexample;
  json["summary"] = finding.summary;
  if (!finding.listing.empty()) json["listing"] = finding.listing;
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
    if (const auto& trail = rank.trail)
      ranks.back().update(
          {{"stack", trail->stack}, {"steps", trail->steps}, {"output", trail->output}});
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
    Json json = {{"name", property.name},
                 {"verdict", name_of(verdict_of(property.status))},
                 {"cases", property.cases}};
    if (!property.message.empty()) json["message"] = property.message;
    if (!property.known.empty()) json["known"] = property.known;
    if (property.finding) add_finding(*property.finding, json);
    properties.push_back(std::move(json));
  }
  Names unreached;
  for (const auto& [file, line] : report.unreached)
    unreached.push_back(file + ":" + std::to_string(line));
  Json json = {{"kind", report.kind},
               {"subject", report.subject},
               {"verdict", name_of(verdict_of(report))},
               {"seed", report.seed},
               {"contract", report.contract.to_json()},
               {"inferred", inferred},
               {"versions", report.versions},
               {"cases", {{"sim", report.sim_cases}, {"gloo", report.real_cases}}},
               {"search_seconds", report.search_seconds},
               {"properties", properties},
               {"tried", report.tried},
               {"untried", report.untried},
               {"unreached", unreached},
               {"notes", report.notes},
               {"warnings", report.warnings}};
  if (!report.launched.is_null()) {
    json["cases"].update({{"gloo", 0}, {"launched", report.real_cases}});
    json["launched"] = report.launched;
  }
  if (report.runs > 0) json.update({{"runs", report.runs}, {"cpu_seconds", report.cpu_seconds}});
  if (!report.saw.is_null()) json["saw"] = report.saw;
  if (!report.pretended.is_null()) json["pretended"] = report.pretended;
  if (!report.name.empty()) json["name"] = report.name;
  if (!report.error.empty()) json["error"] = report.error;
  if (!report.stopped.empty()) json["stopped"] = report.stopped;
  return json;
}

}  // namespace

Json to_json(const std::vector<Report>& reports, uint64_t seed) {
  Json checks = Json::array();
  for (const Report& report : reports) checks.push_back(with_strings_masked(check_to_json(report)));
  return {{"format", kReportFormat},
          {"verdict", name_of(verdict_of(reports))},
          {"seed", seed},
          {"checks", checks}};
}

}  // namespace rankcheck::harness
