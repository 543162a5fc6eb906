// Internal. A test's inputs on each rank, as Python that can be pasted.
#pragma once

#include <rankcheck/properties/test/case.h>

namespace rankcheck::properties {

std::string list_inputs(const TestCase& c, const TestTerms& terms);

}  // namespace rankcheck::properties
