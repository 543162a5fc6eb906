#include <fmt/format.h>
#include <rankcheck/properties/collective/parts.h>
#include <rankcheck/properties/shared/tensors/view.h>

namespace rankcheck::properties {
namespace {

using namespace harness;

Json read_outputs(const Json& result) {
  const Fields fields(result, {"outputs"});
  if (!fields.has("outputs")) throw UsageError("'outputs' is missing");
  Json slots = Json::array();
  for (const Json& output : fields.list("outputs")) {
    try {
      slots.push_back(with_bytes(to_array(output)));
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("outputs[{}]: {}", slots.size(), error.what()));
    }
  }
  return slots;
}

// A program gets copies, so nothing can be said of its inputs afterwards, or of any address.
Json ask_for_call(Json request, const Json& call, const Ask& ask) {
  for (const Json& view : call["inputs"]) request["inputs"].push_back(with_data(read_view(view)));
  Json answer = {{"form", "list"}, {"inputs", std::vector(call["inputs"].size(), Json::object())}};
  ask(std::move(request), [&](const Json& result) { answer["slots"] = read_outputs(result); });
  return answer;
}

}  // namespace

Json collective_program_terms(const Contract& contract) {
  for (const char* key : {"form", "gradient"}) {
    const Contract::Term& term = contract.term(key);
    if (term.source != Contract::Source::kDeclared || contains({"world", "unchecked"}, term.value))
      continue;
    throw UsageError(fmt::format(
        "an exec: subject has the local form and no gradient, so not {}={}", key, term.value));
  }
  return {{"op", contract["op"]}};
}

ProgramDriver collective_program(const Json& common, const Names& /*takes*/, const Ask& ask) {
  const auto drive = [=](const Json& task) {
    Json answers = Json::array();
    for (const Json& call : task["calls"]) answers.push_back(ask_for_call(common, call, ask));
    return Json{{"calls", std::move(answers)}};
  };
  return {{{"form", "world"}, {"is_program", true}}, drive};
}

}  // namespace rankcheck::properties
