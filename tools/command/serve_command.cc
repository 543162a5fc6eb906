// serve: check after check for one Python process, which so pays for importing torch only once.
//
// Its standard input is a socket. A request is a line of JSON with the "kind", the "subject", the
// "flags" with their lists of values, and what else to "load". The reply has the "text" of the
// report, its "json" and its "verdict", or else an "error" in the usage.
// python/rankcheck/_server.py is the other end, and the two may change together.
#include <rankcheck/harness/report/render.h>
#include <rankcheck/harness/search/saved.h>
#include <rankcheck/harness/search/verdict.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/tools/command/subjects.h>
#include <unistd.h>

namespace rankcheck::tools {
namespace {

using namespace harness;

Json answer(const Json& asked, const std::shared_ptr<SpareHosts>& spares) {
  Request request = read_request({.flags = asked.at("flags")});
  request.kind = &properties::kind_named(asked.at("kind").get<std::string>());
  request.subject = asked.at("subject");
  request.load = asked.at("load");
  request.spares = spares;
  request.options.fixtures = asked.at("fixtures").get<std::string>();
  // A test that is sent has its settings among the flags.
  const auto ranks =
      request.load.contains("sent") ? start_ranks(request) : start_with_own_settings(request);
  request.options.first = saved_cases(*request.kind, request.options);
  Report report = check(*request.kind, *ranks, request.options);
  for (PropertyReport& property : report.properties) {
    auto& finding = property.finding;
    if (finding && !finding->fixture.empty() && asked.at("can_replay") == true)
      finding->replay = replay_line(request, finding->fixture);
  }
  return {{"verdict", name_of(verdict_of(report))},
          {"text", render_text(report, false)},
          {"json", to_text(to_json({report}, report.seed))}};
}

ExitCode run_serve(const Invocation& /*invocation*/) {
  Channel client{Descriptor(STDIN_FILENO)};
  const auto spares = std::make_shared<SpareHosts>();
  while (const auto asked = client.receive()) {
    try {
      client.send_line(answer(*asked, spares));
    } catch (const UsageError& error) {
      client.send_line({{"error", error.what()}});
    }
    if (is_interrupted()) break;
  }
  return kPassed;
}

}  // namespace

Command serve_command() { return {.name = "serve", .run = run_serve}; }

}  // namespace rankcheck::tools
