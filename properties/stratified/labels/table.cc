#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/properties/stratified/labels/forms.h>
#include <rankcheck/properties/stratified/labels/records.h>

#include <algorithm>
#include <charconv>
#include <map>

namespace rankcheck::properties::stratified {
namespace {

using harness::excerpt;
using harness::Json;
using harness::Names;
using harness::UsageError;

// The header and the separator are looked for in this many rows.
constexpr size_t kTopRows = 50;
constexpr std::string_view kSeparators = "\t;,|";

struct Cell {
  int64_t line;
  std::string text;
};
using Column = std::vector<Cell>;

std::string lowered(std::string_view text) {
  std::string lower(text);
  for (size_t i = 0; i < lower.size(); ++i) {
    const bool is_accented_capital =
        i > 0 && lower[i - 1] == '\xc3' && static_cast<uint8_t>(lower[i]) < 0x9f;
    if ((lower[i] >= 'A' && lower[i] <= 'Z') || is_accented_capital) lower[i] += 0x20;
  }
  return lower;
}

template <typename Number>
std::optional<Number> parse(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// 3, 3.0, 3,0 and 3e0 are one label.
std::optional<Json> to_number(std::string text) {
  if (text.ends_with(",0") || text.ends_with(",00")) text.erase(text.rfind(','));
  if (const auto whole = parse<int64_t>(text)) return *whole;
  const auto number = parse<double>(text);
  return number ? number_label(*number) : std::nullopt;
}

std::vector<Record> top_rows(std::string_view text, char separator) {
  std::vector<Record> rows;
  Records records(text, separator);
  while (auto row = rows.size() < kTopRows ? records.next() : std::nullopt) rows.push_back(*row);
  return rows;
}

// The separator that splits most of the top rows, or else '\n'.
char find_separator(std::string_view text, std::string_view candidates) {
  for (const char separator : candidates) {
    const auto rows = top_rows(text, separator);
    const auto split =
        std::ranges::count_if(rows, [](const Record& row) { return row.cells.size() > 1; });
    if (2 * split > std::ssize(rows)) return separator;
  }
  return '\n';
}

size_t filled(const Record& row) { return row.cells.size() - std::ranges::count(row.cells, ""); }

Names likely_header(std::string_view text) {
  const auto rows = top_rows(text, find_separator(text, kSeparators));
  Names names = std::ranges::max_element(rows, {}, filled)->cells;
  names.resize(std::min<size_t>(names.size(), 30));
  for (std::string& name : names) name = excerpt(name, 40);
  return names;
}

// The cells at `index` in the rows below `header`, whose line is 0 if there is none.
Column read_column(std::string_view text, char separator, size_t index, const Record& header) {
  Column column;
  Records records(text, separator);
  while (auto row = records.next()) {
    if (row->open_quote)
      throw UsageError(fmt::format("line {}: a quote is never closed", row->line));
    // Files that were joined repeat the header.
    if (row->line <= header.line || row->cells == header.cells) continue;
    if (column.empty() && row->cells[0].starts_with("# ")) continue;
    if (header.line > 0 && row->cells.size() > header.cells.size()) {
      throw UsageError(
          fmt::format("line {} has {} cells, but the header on line {} has {}; put quotes around a "
                      "cell that holds the separator",
                      row->line, row->cells.size(), header.line, header.cells.size()));
    }
    if (index >= row->cells.size() || row->cells[index].empty()) {
      throw UsageError(fmt::format(
          "line {} has no label in column {}; if it is a title, units or totals, remove it",
          row->line, index + 1));
    }
    column.push_back({row->line, std::move(row->cells[index])});
  }
  return column;
}

// A title may hold the column's name too, but the header has more cells.
Column read_named_column(std::string_view text, std::string_view name) {
  const auto is_it = [wanted = lowered(name)](std::string_view cell) {
    return lowered(cell) == wanted || lowered(cell) == "# " + wanted;
  };
  Record header;
  char separator = 0;
  for (const char candidate : {'\n', '\t', ';', ',', '|', ' '}) {
    if (candidate == ' ' && separator != 0) break;
    for (const Record& row : top_rows(text, candidate)) {
      if (filled(row) <= filled(header) || std::ranges::none_of(row.cells, is_it)) continue;
      header = row;
      separator = candidate;
    }
  }
  if (separator == 0) throw UsageError(harness::unknown("column", name, likely_header(text)));
  const Names& cells = header.cells;
  const bool exact = std::ranges::count(cells, name) == 1;
  if (!exact && std::ranges::count_if(cells, is_it) > 1) {
    throw UsageError(
        fmt::format("line {} has several columns named '{}'; give --column a position, from 1",
                    header.line, name));
  }
  const auto found = exact ? std::ranges::find(cells, name) : std::ranges::find_if(cells, is_it);
  return read_column(text, separator, found - cells.begin(), header);
}

// With no name to look for, a title or header shows only as a label that never comes again.
void drop_heading(Column& column) {
  std::map<std::string_view, int64_t> counts;
  for (const Cell& cell : column) ++counts[cell.text];
  const auto recurring = std::ranges::find_if(
      column, [&](const Cell& cell) { return counts[cell.text] > 1 || to_number(cell.text); });
  if (recurring == column.begin() || recurring == column.end()) return;

  const Names usual = {"label",   "labels",   "class", "classes", "target",
                       "targets", "category", "group", "y"};
  const auto named = std::find_if(column.begin(), recurring, [&](const Cell& cell) {
    return harness::contains(usual, lowered(cell.text));
  });
  if (named != recurring) {
    column.erase(column.begin(), named + 1);
  } else if (std::all_of(recurring, column.end(),
                         [](const Cell& cell) { return to_number(cell.text).has_value(); })) {
    column.erase(column.begin(), recurring);
  } else {
    throw UsageError(
        fmt::format("line {}: '{}' comes only once. If it is a header, name it with --column; if "
                    "it is a title, remove it; if it is a label, put the header 'label' above it",
                    column[0].line, excerpt(column[0].text, 60)));
  }
}

Column read_unnamed_column(std::string_view text, std::optional<size_t> position) {
  const char separator = find_separator(text, position ? "\t;,| " : kSeparators);
  Column column;
  if (position) {
    column = read_column(text, separator, *position - 1, {});
  } else if (top_rows(text, '\n').size() == 1) {
    const Record row = top_rows(text, find_separator(text, "\t;,| ")).at(0);
    for (const std::string& cell : row.cells) column.push_back({row.line, cell});
  } else if (separator == '\n') {
    column = read_column(text, separator, 0, {});
  } else {
    throw UsageError(fmt::format(
        "it has several columns; choose one with --column, by name or by position from 1: {}",
        fmt::join(likely_header(text), ", ")));
  }
  drop_heading(column);
  return column;
}

bool is_missing(const Cell& cell) {
  static const Names marks = {"nan", "na", "n/a", "<na>", "null", "none", "-", "?"};
  return cell.text.starts_with('#') || harness::contains(marks, lowered(cell.text));
}

// Integers if all are whole numbers, and otherwise the text as it stands.
Json to_labels(const Column& column) {
  Json numbers = Json::array();
  const Cell* missing = nullptr;
  for (const Cell& cell : column) {
    if (auto number = to_number(cell.text); number && number->is_number()) {
      numbers.push_back(*std::move(number));
    } else if (is_missing(cell)) {
      if (missing == nullptr) missing = &cell;
    } else {
      Json texts = Json::array();
      for (const Cell& each : column) texts.push_back(each.text);
      return texts;
    }
  }
  if (missing == nullptr) return numbers;
  throw UsageError(fmt::format("line {}: the label is missing ('{}')", missing->line,
                               excerpt(missing->text, 60)));
}

}  // namespace

Json read_table(std::string_view text, std::string_view column) {
  if (text.find_first_not_of("\t;,| \n\"\xc2\xa0") == std::string::npos) return Json::array();
  const auto position = parse<size_t>(column);
  if (position == 0) throw UsageError("columns are counted from 1");
  return to_labels(column.empty() || position ? read_unnamed_column(text, position)
                                              : read_named_column(text, column));
}

}  // namespace rankcheck::properties::stratified
