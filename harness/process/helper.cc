#include <fmt/format.h>
#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/harness/process/keeper.h>

#include <cstring>

namespace rankcheck::harness {

void become(Names command) {
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  std::fflush(nullptr);
  ::execvp(argv[0], argv.data());
  throw UsageError(fmt::format("cannot run {}: {}", command[0], std::strerror(errno)));
}

Json ask_once(const Names& command, const Json& request) {
  auto [peer, ends] = Peer::make();
  const Keeper keeper(std::exchange(ends, {}), [&] { become(command); });
  peer.channel().post(request);
  auto event = Peer::wait({&peer}, after(600));
  if (!event || !event->message) {
    throw UsageError(command[0] + " gave no answer" + last_words(peer.output()));
  }
  Json& reply = *event->message;
  if (reply["type"] == "refused") throw UsageError(reply.value("message", ""));
  return std::move(reply);
}

std::string last_line(const std::string& output) {
  std::string text = masked(output.substr(
      0, std::min(output.find("Fatal Python error"), output.find("rankcheck-stack"))));
  text.erase(text.find_last_not_of(" \r\n") + 1);
  return excerpt(text.substr(text.find_last_of("\r\n") + 1), 300);
}

std::string last_words(std::string output) {
  output = masked(output);
  // Of the stack that Python prints in a crash, only the frames inside the import are of interest.
  if (const size_t fatal = output.rfind("Fatal Python error"); fatal != std::string::npos) {
    const size_t outer = std::min(output.find("  File \"<frozen", fatal), fatal + 1000);
    output = output.substr(fatal, outer - fatal);
  }
  const size_t end = output.find_last_not_of(" \r\n");
  if (end == std::string::npos) return "";
  const size_t start = end > 1000 ? end - 1000 : 0;
  return ":\n" + output.substr(start, end + 1 - start);
}

}  // namespace rankcheck::harness
