#include <fmt/format.h>
#include <rankcheck/harness/data/text.h>
#include <rankcheck/harness/ranks/launched/cluster.h>
#include <rankcheck/harness/ranks/launched/own_rank.h>
#include <rankcheck/tools/command/installation.h>
#include <rankcheck/tools/command/launched.h>
#include <rankcheck/tools/command/subjects.h>

namespace rankcheck::tools {
namespace {

using namespace harness;

// A process is launched once, however many checks it runs.
std::unique_ptr<Cluster> launched_cluster;

// Rank 0 reports another rank's trouble, if it can still be reached.
ExitCode leave(ExitCode code, const Json& error) {
  std::fflush(nullptr);
  const auto agreed = launched_cluster->leave(code, error);
  if (!agreed) {
    fmt::print(stderr, "rankcheck: no verdict came from rank 0{}\n",
               error.is_null() ? "" : ", and this rank " + printable(error.value("message", "")));
  }
  launched_cluster.reset();
  return static_cast<ExitCode>(agreed.value_or(kInconclusive));
}

}  // namespace

Cluster* cluster_for(const Invocation& invocation, double timeout) {
  ClusterOptions options{invocation.last("--device").value_or("cpu"),
                         invocation.last("--backend").value_or(""),
                         timeout > 0 && timeout <= 1e6 ? timeout : 1};
  require_choice("device", options.device, {"cpu", "cuda"});
  if (invocation.last("--group") != "launched") return nullptr;
  if (options.backend == "sim" || options.backend == "none") {
    throw UsageError(
        fmt::format("--backend takes a backend of torch's, not '{}'", options.backend));
  }
  options.relay =
      worker_command(invocation.last("--python").value_or(default_python()), "host.relay");
  if (!launched_cluster) launched_cluster = std::make_unique<Cluster>(options);
  return launched_cluster.get();
}

bool is_follower() { return launched_cluster && !launched_cluster->leads(); }

void follow(const Request& request) {
  launched_cluster->follow(*request.kind, resolve_subject(request), request.options.timeout);
}

ExitCode in_step(const std::function<ExitCode()>& command) {
  ExitCode code = kInconclusive;
  Json error;
  try {
    code = command();
  } catch (const Interrupted&) {
    if (!launched_cluster) throw;
    error = error_reply("was told to stop", false);
  } catch (const std::exception& thrown) {
    if (!launched_cluster) throw;
    const bool is_usage = dynamic_cast<const UsageError*>(&thrown) != nullptr;
    code = is_usage ? kWrongUsage : kInconclusive;
    error = error_reply(fmt::format("gave up: {}", thrown.what()), is_usage);
    // Now, because the launcher may end us as soon as another rank has left.
    if (!is_follower()) fmt::print(stderr, "rankcheck: {}\n", printable(thrown.what()));
  }
  return launched_cluster ? leave(code, error) : code;
}

std::string launched_replay_line(Request request, const Report& report, const Finding& finding) {
  request.options.modes = Modes::kBoth;
  std::string line = replay_line(request, finding.fixture);
  const bool is_backend = request.kind->brings_backend;
  if (!is_backend && !finding.found_on_real_ranks) return line;
  line = fmt::format("torchrun --nproc-per-node {} --no-python {} --group launched",
                     to_text(finding.counterexample.at("world")), line);
  const std::string device = report.launched.at("device");
  const std::string backend = report.launched.at("backend");
  if (device != "cpu") line += " --device " + device;
  if (!is_backend && (device != "cpu" || backend != "gloo")) {
    line += " --backend " + shell_word(backend);
  }
  return line;
}

}  // namespace rankcheck::tools
