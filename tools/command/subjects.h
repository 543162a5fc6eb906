// Internal. From the way that a subject is written to a way of starting its host.
#pragma once

#include <rankcheck/tools/command/request.h>

namespace rankcheck::tools {

// Whether `name` is one of the native part's own subjects.
bool is_native_subject(const std::string& name);

// Throws UsageError if `request.subject` is no way to name one.
harness::Subject resolve_subject(const Request& request);

// This machine's ranks for the request's subject, or the launcher's.
std::unique_ptr<harness::Ranks> start_ranks(const Request& request);

// The same, but a test's own settings first change the request.
std::unique_ptr<harness::Ranks> start_with_own_settings(Request& request);

// Whether this word, where a kind is due, names a script instead.
bool is_script_name(const std::string& word);

}  // namespace rankcheck::tools
