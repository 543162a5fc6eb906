// Internal. Errors that are the user's to mend, and their wording.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace rankcheck::harness {

using Names = std::vector<std::string>;

// Wrong usage, bad input, or a subject that cannot be loaded or bound: exit code 2.
struct UsageError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// The harness could not do its own part, such as starting ranks. That says nothing of the subject.
struct HarnessError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// "unknown WHAT 'given'; did you mean 'nearest'? ..." with all the choices.
std::string unknown(std::string_view what, std::string_view given, const Names& choices);

// Throws the message above unless `given` is one of `choices`.
void require_choice(std::string_view what, std::string_view given, const Names& choices);

bool contains(const Names& names, std::string_view name);
// The number of names if it is absent.
int64_t index_of(const Names& names, std::string_view name);

// "1 rank", "2,048 ranks".
std::string counted(int64_t count, std::string_view noun);

// The start of `whole`, cut at a whole character, with "..." if anything was cut. Secrets are
// masked.
std::string excerpt(std::string_view whole, size_t limit = 200);

}  // namespace rankcheck::harness
