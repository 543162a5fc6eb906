#include <fmt/format.h>
#include <rankcheck/harness/search/branches.h>

#include <filesystem>
#include <fstream>

namespace rankcheck::harness {
namespace {

constexpr size_t kMostBranches = 4;

struct Branch {
  bool is_elsewhere;  // than in the subject's own file
  int64_t lines;
  std::string words;
};

size_t indent_of(const std::string& line) { return line.find_first_not_of(" \t\r"); }

bool starts_with_any(const std::string& line, std::initializer_list<const char*> words) {
  return std::ranges::any_of(
      words, [&](const char* word) { return line.substr(indent_of(line)).starts_with(word); });
}

// The number of the `if` or `else` whose block starts at this line; 0 if there is none.
size_t head_of(const Names& source, size_t first) {
  if (first > source.size() || indent_of(source[first - 1]) == std::string::npos ||
      starts_with_any(source[first - 1], {"raise ", "sys.exit(", "exit("}))
    return 0;
  for (size_t number = first - 1; number > 0; --number) {
    const std::string& line = source[number - 1];
    if (indent_of(line) == std::string::npos || starts_with_any(line, {"#", ")"})) continue;
    if (indent_of(line) < indent_of(source[first - 1]))
      return starts_with_any(line, {"if ", "if(", "elif ", "else:", "case "}) ? number : 0;
  }
  return 0;
}

// An `else` says nothing by itself, so it is shown with the line that it answers.
std::string condition_at(const Names& source, size_t head) {
  const size_t indent = indent_of(source[head - 1]);
  const bool is_else = starts_with_any(source[head - 1], {"else:"});
  for (size_t number = head; number > 0; --number) {
    std::string text = source[number - 1];
    if (indent_of(text) != indent || starts_with_any(text, {"else:", "#", ")"})) continue;
    text = text.substr(indent, text.find('#') - indent);
    text.erase(text.find_last_not_of(":\\ \r") + 1);
    return (is_else ? "the else of " : "") + excerpt(text, 48);
  }
  return "else";
}

void add_branches(const std::string& file, const std::map<int64_t, bool>& ran, bool is_elsewhere,
                  std::vector<Branch>& branches) {
  Names source;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) source.push_back(line);
  size_t last_run = 0;
  for (auto first = ran.begin(); first != ran.end(); ++first) {
    if (first->second) last_run = first->first;
    const size_t head = first->second ? 0 : head_of(source, first->first);
    // Only the outermost: a block is entered at its first line, from a line that has run.
    if (head == 0 || first == ran.begin() || !std::prev(first)->second) continue;
    if (last_run > head && indent_of(source[last_run - 1]) == indent_of(source[first->first - 1]))
      continue;
    const auto end = std::find_if(first, ran.end(), [](const auto& each) { return each.second; });
    branches.push_back({is_elsewhere, std::distance(first, end),
                        fmt::format("{}:{} ({})", file, head, condition_at(source, head))});
  }
}

}  // namespace

Names unreached_branches(const CaseRunner& runner) {
  std::map<std::string, std::map<int64_t, bool>> files;
  for (const auto& [line, ran] : runner.lines()) files[line.first][line.second] = ran;
  std::vector<Branch> branches;
  for (const auto& [file, ran] : files) {
    std::error_code unknown;
    const bool is_own = std::filesystem::equivalent(file, runner.ranks().subject_name(), unknown);
    if (is_own || !file.starts_with('/')) add_branches(file, ran, !is_own, branches);
  }
  std::ranges::stable_sort(
      branches, {}, [](const Branch& each) { return std::pair(each.is_elsewhere, -each.lines); });
  branches.resize(std::min(branches.size(), kMostBranches));
  Names words;
  std::ranges::transform(branches, std::back_inserter(words), &Branch::words);
  return words;
}

}  // namespace rankcheck::harness
