// Internal. Text from outside: a user's files, and a subject's words.
#pragma once

#include <string>
#include <string_view>

namespace rankcheck::harness {

// Our own file formats are UTF-8. Throws a UsageError for bytes that are anything else.
void require_utf8(std::string_view bytes);

// `text` with control characters other than newline, and invalid UTF-8, made visible, and with
// secrets masked. A subject's words go through this on their way to any report.
std::string printable(std::string_view text);

// As a POSIX shell reads it back, but for a secret.
std::string shell_word(std::string_view given);

}  // namespace rankcheck::harness
