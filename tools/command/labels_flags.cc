#include <fmt/format.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/properties/stratified/labels/labels.h>
#include <rankcheck/tools/command/labels_flags.h>

namespace rankcheck::tools {

using harness::UsageError;

constexpr size_t kMaxLabelsBytes = size_t{1} << 30;

std::vector<Flag> labels_flags() {
  return {
      {"--labels", "FILE", "your own labels, for a stratified sampler: text, CSV, JSON or .npy"},
      {"--column", "NAME", "the column or key of that file, or its position from 1"}};
}

void pin_labels(const Invocation& invocation, Request& request) {
  const auto path = invocation.last("--labels");
  const auto column = invocation.last("--column");
  if (column && !path) throw UsageError("--column needs a file, given with --labels");
  if (!path) return;
  if (request.kind->name() != "stratified") {
    throw UsageError("--labels is for the kind stratified; for a sampler, use --fix size=N");
  }
  const std::string bytes = harness::read_file(*path, kMaxLabelsBytes);
  try {
    request.options.fixed["labels"] =
        properties::stratified::read_labels(bytes, column.value_or(""));
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("cannot read labels from {}: {}", *path, error.what()));
  }
}

}  // namespace rankcheck::tools
