// Internal. The parts of read_labels. Each throws UsageError.
#pragma once

#include <rankcheck/harness/data/json.h>

#include <optional>

namespace rankcheck::properties::stratified {

// UTF-8 with composed Latin accents and \n for a line end, from UTF-8, UTF-16 or Windows-1252.
std::string decode_text(std::string_view bytes);
std::string to_utf8(std::u32string_view text);

// Without the spaces, tabs and no-break spaces at its ends.
std::string_view trimmed(std::string_view text);

// An integer if the number is whole, or else its text. NaN is no label.
std::optional<harness::Json> number_label(double number);

harness::Json read_npy(std::string_view bytes);
harness::Json read_table(std::string_view text, std::string_view column);

}  // namespace rankcheck::properties::stratified
