#include <rankcheck/harness/data/secrets.h>
#include <rankcheck/harness/ranks/endings.h>

namespace rankcheck::harness {

void record_ending(Json& message, size_t rank, Run& run) {
  RankRecord& record = run.ranks[rank];
  record = {message["type"] == "returned" ? Ending::kReturned : Ending::kRaised,
            std::move(message["result"]), message.value("error", ""),
            excerpt(message.value("message", ""), 600), message.value("where", "")};
  record.deliberate = message.contains("deliberate");
  record.lines = std::move(message["lines"]);
  if (message.contains("unpretended")) run.unpretended = message["unpretended"];
}

std::string last_output(const std::string& output) {
  std::string text = masked(output.substr(
      0, std::min(output.find("Fatal Python error"), output.find("rankcheck-stack"))));
  text.erase(text.find_last_not_of(" \r\n") + 1);
  return excerpt(text.substr(text.rfind('\n') + 1), 300);
}

}  // namespace rankcheck::harness
