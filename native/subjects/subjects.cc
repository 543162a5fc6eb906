#include <fmt/format.h>
#include <rankcheck/native/subjects/subjects.h>

namespace rankcheck::native {
namespace {

using namespace harness;

Builtins builtins_of(const Kind& kind) {
  const std::vector<Builtins> all = {
      gather_builtins(),
      collective_builtins("all_gather"),
      collective_builtins("all_reduce"),
      collective_builtins("reduce_scatter"),
      collective_builtins("all_to_all"),
      backend_builtins(),
      sampler_builtins(),
      stratified_builtins(),
      loss_builtins(),
  };
  const auto found = std::ranges::find(all, kind.name(), &Builtins::kind);
  return found == all.end() ? Builtins() : *found;
}

}  // namespace

Subject builtin_subject(const Request& request) {
  const Builtins builtins = builtins_of(*request.kind);
  if (contains(builtins.subjects, request.subject)) return builtins.make(request);
  const std::string& name = request.subject;
  const size_t dot = name.rfind('.');
  if (dot != std::string::npos) {
    throw UsageError(fmt::format(
        "the subject '{}' needs a colon before its name; did you mean '{}'?", name,
        name.ends_with(".py") ? name + ":NAME" : name.substr(0, dot) + ":" + name.substr(dot + 1)));
  }
  throw UsageError(unknown("subject", name, builtins.subjects) +
                   "; or package.module:name, or path/file.py:name");
}

std::vector<Selfcheck> selfchecks(const Kind& kind) { return builtins_of(kind).selfchecks; }

std::string builtin_option(const Request& request, const std::string& name, const Names& choices) {
  std::string value = choices[0];
  if (request.options.contract.contains(name)) value = request.options.contract.at(name);
  if (request.arguments.contains(name)) {
    const Json& given = request.arguments[name];
    value = given.is_string() ? given.get<std::string>() : to_text(given);
  }
  require_choice("value of " + name, value, choices);
  return value;
}

void allow_arguments(const Request& request, const Names& names) {
  for (const auto& [name, value] : request.arguments.items())
    require_choice("argument", name, names);
}

}  // namespace rankcheck::native
