// Internal. Catches what a JSON parser would silently misread in a file that was edited by hand.
#pragma once

#include <string_view>

namespace rankcheck::harness {

// Throws a UsageError with the place for bytes that are not UTF-8, a repeated key, the number -0
// (which parsers read as 0), an object with very many keys, and very many objects. Faults of syntax
// are left to parse_json.
void require_unambiguous(std::string_view text);

}  // namespace rankcheck::harness
