// rankcheck-native, which the command starts as it starts a Python worker.
//
//   rankcheck-native host        is the host of `impl` or `reference`
//   rankcheck-native selfchecks  answers one request with the checks of `rankcheck selfcheck`
#include <rankcheck/harness/process/keeper.h>
#include <rankcheck/native/rank/host.h>
#include <rankcheck/native/subjects/subjects.h>

namespace rankcheck::native {
namespace {

using namespace harness;

Loaded load(const Json& message) {
  const Request request{message.at("kind"), message.at("subject"), message.at("contract"),
                        parse_json(message.at("arguments").get<std::string>())};
  for (const Builtins& builtins : all_builtins()) {
    if (builtins.kind == request.kind && builtins.make != nullptr)
      return load_native(builtins.make(request));
  }
  throw UsageError("there is no such subject of the kind " + request.kind);
}

void tell_selfchecks() {
  Json checks = Json::array();
  for (const Builtins& builtins : all_builtins()) {
    for (const Selfcheck& each : builtins.selfchecks) {
      checks.push_back({{"kind", builtins.kind},
                        {"subject", each.subject},
                        {"contract", each.contract},
                        {"arguments", each.arguments}});
      if (each.cases) checks.back()["cases"] = *each.cases;
    }
  }
  Channel command{Descriptor(kChannelFd)};
  if (command.receive()) command.send({{"type", "selfchecks"}, {"checks", checks}});
}

}  // namespace
}  // namespace rankcheck::native

int main(int argc, char** argv) {
  const std::string_view job = argc == 2 ? argv[1] : "";
  if (job == "host") {
    rankcheck::harness::serve_as_host(rankcheck::native::load);
  } else if (job == "selfchecks") {
    rankcheck::native::tell_selfchecks();
  } else {
    std::fputs("rankcheck-native is for the command `rankcheck` to start.\n", stderr);
    return 2;
  }
}
