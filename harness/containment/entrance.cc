#include <fmt/format.h>
#include <rankcheck/harness/containment/entrance.h>
#include <rankcheck/harness/containment/path_calls.h>

#include <fstream>
#include <ranges>

namespace rankcheck::harness {
namespace {

constexpr std::string_view kDoorVariable = "RANKCHECK_DOOR=";
constexpr std::string_view kPathVariable = "PYTHONPATH=";

bool is_python(const Place& program) {
  if (last_name(program.path).starts_with("python")) return true;
  std::array<char, 256> start{};
  std::ifstream(program.source).read(start.data(), start.size() - 1);
  const std::string_view text = start.data();
  return text.starts_with("#!") && text.substr(0, text.find('\n')).find("python") != text.npos;
}

// The address of the thread's list of variables, with ours.
uint64_t with_our_variables(Tracee& thread, View& view, uint64_t list) {
  const Entrance& entrance = *view.entrance;
  std::vector<uint64_t> entries;
  std::string path = std::string(kPathVariable) + entrance.hook;
  for (; list != 0 && thread.read_as<uint64_t>(list) != 0; list += sizeof list) {
    const auto entry = thread.read_as<uint64_t>(list);
    const std::string text = thread.read_path(entry, Tracee::kMostVariableBytes);
    if (text.starts_with(kPathVariable)) {
      const std::string_view theirs = std::string_view(text).substr(kPathVariable.size());
      for (const auto part : theirs | std::views::split(':')) {
        const std::string folder(part.begin(), part.end());
        if (folder != entrance.hook) path += ':' + folder;
      }
    } else if (!text.starts_with(kDoorVariable)) {
      entries.push_back(entry);
    }
  }
  entries.push_back(thread.lend_variable(path));
  entries.push_back(thread.lend_variable(fmt::format("{}{} {}/{} {}", kDoorVariable, view.node,
                                                     view.name, view.pythons++, entrance.address)));
  entries.push_back(0);
  return thread.lend_variable(
      {reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof entries[0]});
}

}  // namespace

bool run_through_entrance(const FileUse& program, Tracee& thread, View& view, int arg) {
  const Place& place = program.place();
  if (!view.entrance || place.error != 0 || !S_ISREG(place.type)) return false;
  const std::string stand_in = child_of(view.entrance->stand_ins, last_name(place.path));
  const bool is_replaced = S_ISREG(status_of(stand_in).st_mode);
  if (!is_replaced && !is_python(place)) return false;
  if (is_replaced) {
    thread.call.args[arg] = thread.lend(stand_in);
  } else {
    thread.call.args[arg + 2] = with_our_variables(thread, view, thread.call.args[arg + 2]);
    if (!place.is_direct) return false;
  }
  program.note_look();
  thread.start();
  return true;
}

}  // namespace rankcheck::harness
