#include <fmt/format.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/process/helper.h>
#include <rankcheck/tools/command/installation.h>
#include <rankcheck/tools/command/request.h>

namespace rankcheck::tools {

using harness::UsageError;

constexpr size_t kMaxLabelsBytes = size_t{1} << 30;

std::vector<Flag> labels_flags() {
  return {
      {"--labels", "FILE", "your own labels, for a kind that has them: text, CSV, JSON or .npy"},
      {"--column", "NAME", "the column or key of that file, or its position from 1"}};
}

void pin_labels(const Invocation& invocation, Request& request) {
  const auto path = invocation.last("--labels");
  const auto column = invocation.last("--column");
  if (column && !path) throw UsageError("--column needs a file, given with --labels");
  if (!path) return;
  if (!request.kind->takes_labels) {
    throw UsageError(
        fmt::format("the kind {} has no labels, so it takes no --labels; --fix pins the fields of "
                    "its cases, as in --fix size=N",
                    request.kind->name));
  }
  const std::string bytes = harness::read_file(*path, kMaxLabelsBytes);
  try {
    harness::Json reply =
        harness::ask_once(worker_command(own_python(), "labels"),
                          {{"type", "read"},
                           {"column", column.value_or("")},
                           {"bytes", harness::Json::binary({bytes.begin(), bytes.end()})}});
    request.options.fixed["labels"] = std::move(reply.at("labels"));
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("cannot read labels from {}: {}", *path, error.what()));
  }
}

}  // namespace rankcheck::tools
