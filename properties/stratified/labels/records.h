// Internal. Splits text into rows and cells, with quotes as in CSV.
#pragma once

#include <rankcheck/harness/data/error.h>

#include <optional>

namespace rankcheck::properties::stratified {

struct Record {
  int64_t line = 0;
  // Trimmed, and without the empty ones at the end.
  harness::Names cells;
  bool open_quote = false;  // a quote was never closed
};

class Records {
 public:
  // A space stands for any run of spaces and tabs. With '\n', a row is one cell.
  Records(std::string_view text, char separator) : text_(text), separator_(separator) {}

  // The next row that is not empty.
  std::optional<Record> next();

 private:
  std::string read_cell(Record& record);
  bool ends_cell(char c) const {
    return c == separator_ || c == '\n' || (separator_ == ' ' && c == '\t');
  }

  std::string_view text_;
  char separator_;
  size_t at_ = 0;
  int64_t line_ = 1;
};

}  // namespace rankcheck::properties::stratified
