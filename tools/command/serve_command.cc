// serve: check after check for one Python process, which so pays for importing torch only once.
//
// Its standard input is a channel (process/channel.h). Each request has the "folder" to work in.
// - A "check" has the "kind", the "subject", the "flags" with their lists of values, and what else
//   to "load". The reply has the "text" of the report, its "json" and its "verdict", or else an
//   "error" in the usage.
// - A "command" has the "words" of a command line, and the files for its two output "streams". The
//   reply has its exit "code".
// python/rankcheck/_server.py is the other end, and the two may change together.
#include <fcntl.h>
#include <rankcheck/harness/report/render.h>
#include <rankcheck/harness/search/check.h>
#include <rankcheck/harness/search/verdict.h>
#include <rankcheck/properties/registry.h>
#include <rankcheck/tools/command/command.h>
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

// Sends one of our output streams to a file, while this lives.
class Diverted {
 public:
  Diverted(int stream, const std::string& path) : stream_(stream), own_(::dup(stream)) {
    ::dup2(Descriptor(::open(path.c_str(), O_WRONLY)).get(), stream);
  }
  Diverted(const Diverted&) = delete;
  Diverted& operator=(const Diverted&) = delete;
  ~Diverted() {
    std::fflush(nullptr);
    ::dup2(own_.get(), stream_);
  }

 private:
  int stream_;
  Descriptor own_;
};

Json obey(const Json& asked, const std::shared_ptr<SpareHosts>& spares) {
  const Diverted output(STDOUT_FILENO, asked.at("streams").at(0));
  const Diverted errors(STDERR_FILENO, asked.at("streams").at(1));
  return {{"code", run_command_line(asked.at("words"), spares)}};
}

ExitCode run_serve(const Invocation& /*invocation*/) {
  Channel client{Descriptor(STDIN_FILENO)};
  const auto spares = std::make_shared<SpareHosts>();
  while (const auto asked = client.receive()) {
    try {
      std::filesystem::current_path(asked->at("folder").get<std::string>());
      client.send((asked->at("type") == "command" ? obey : answer)(*asked, spares));
    } catch (const UsageError& error) {
      client.send({{"error", error.what()}});
    }
    if (is_interrupted()) break;
  }
  return kPassed;
}

}  // namespace

Command serve_command() { return {.name = "serve", .run = run_serve}; }

}  // namespace rankcheck::tools
