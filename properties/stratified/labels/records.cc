#include <rankcheck/properties/stratified/labels/forms.h>
#include <rankcheck/properties/stratified/labels/records.h>

namespace rankcheck::properties::stratified {

std::string Records::read_cell(Record& record) {
  const auto is_padding = [&](char c) { return c == ' ' || (c == '\t' && separator_ != '\t'); };
  while (at_ < text_.size() && is_padding(text_[at_])) ++at_;
  std::string cell;
  if (text_.substr(at_).starts_with('"')) {
    record.open_quote = true;
    for (++at_; at_ < text_.size() && record.open_quote; ++at_) {
      if (text_.substr(at_).starts_with("\"\"")) {
        cell += text_[++at_];
      } else if (text_[at_] == '"') {
        record.open_quote = false;
      } else {
        line_ += text_[at_] == '\n' ? 1 : 0;
        cell += text_[at_];
      }
    }
  }
  while (at_ < text_.size() && !ends_cell(text_[at_])) cell += text_[at_++];
  return std::string(trimmed(cell));
}

std::optional<Record> Records::next() {
  while (at_ < text_.size()) {
    Record record{.line = line_};
    for (bool ended = false; !ended;) {
      record.cells.push_back(read_cell(record));
      ended = at_ >= text_.size() || text_[at_] == '\n';
      at_ = std::min(at_ + 1, text_.size());
    }
    ++line_;
    while (!record.cells.empty() && record.cells.back().empty()) record.cells.pop_back();
    if (!record.cells.empty()) return record;
  }
  return std::nullopt;
}

}  // namespace rankcheck::properties::stratified
