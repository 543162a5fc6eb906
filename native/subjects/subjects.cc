#include <rankcheck/native/subjects/subjects.h>

namespace rankcheck::native {
using namespace harness;

std::vector<Builtins> all_builtins() {
  return {
      gather_builtins(),
      collective_builtins("all_gather"),
      collective_builtins("all_reduce"),
      collective_builtins("reduce_scatter"),
      collective_builtins("all_to_all"),
      {"backend", nullptr, {{.subject = "shm"}}},
      sampler_builtins(),
      stratified_builtins(),
      loss_builtins(),
  };
}

std::string builtin_option(const Request& request, const std::string& name, const Names& choices) {
  std::string value = choices[0];
  if (request.contract.contains(name)) value = request.contract.at(name);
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
