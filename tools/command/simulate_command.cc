#include <fmt/format.h>
#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/reference/array_collectives.h>
#include <rankcheck/tools/command/command.h>

namespace rankcheck::tools {
namespace {

using namespace harness;

Arrays read_ranks(const std::string& text) {
  const auto refuse = [](std::string_view cause) {
    return UsageError(fmt::format(
        "the input must be a list of numbers for each rank, as in '[[1,2],[3,4]]': {}", cause));
  };
  try {
    const Json ranks = parse_json(text);
    if (!ranks.is_array() || !std::ranges::all_of(ranks, &Json::is_array))
      throw UsageError("it is not a list of lists");
    const bool whole = std::ranges::all_of(ranks, [](const Json& rank) {
      return std::ranges::all_of(rank, &Json::is_number_integer);
    });
    Arrays tensors;
    for (const Json& rank : ranks) {
      tensors.push_back(to_array(
          {{"dtype", whole ? "int64" : "float64"}, {"shape", {rank.size()}}, {"data", rank}}));
    }
    return tensors;
  } catch (const UsageError& error) {
    throw refuse(error.what());
  }
}

ExitCode run_simulate(const Invocation& invocation) {
  const std::string& collective = invocation.operands[0];
  require_choice("collective", collective, reference::collective_names());
  const std::string op = invocation.last("--op").value_or("sum");
  require_choice("op", op, reference::reduce_ops());
  Arrays inputs = read_ranks(invocation.operands[1]);
  for (Array& input : inputs) {
    if (op == "avg") input = input.to(Dtype::kFloat64);
  }
  Json results = Json::array();
  try {
    for (const Array& result : reference::simulate(inputs, collective, op)) {
      results.push_back(is_floating(result.dtype()) ? with_data(result)["data"]
                                                    : Json(result.wholes()));
    }
  } catch (const std::invalid_argument& error) {
    throw UsageError(error.what());
  }
  fmt::print("{}\n", to_text(results));
  return kPassed;
}

}  // namespace

Command simulate_command() {
  return {"simulate",
          {"COLLECTIVE", "INPUT"},
          "prints every rank's result for an input such as '[[1,2],[3,4]]'",
          {{"--op", "OP", "sum (default), avg, max, min or product"}},
          run_simulate};
}

}  // namespace rankcheck::tools
