// Internal. Simpler cases of a test that keep its data: no field can drop one row, or round one
// element.
#pragma once

#include <rankcheck/properties/test/case.h>

namespace rankcheck::properties {

// The boldest come first.
std::vector<TestCase> simpler_tests(const TestCase& c, const TestTerms& terms);

}  // namespace rankcheck::properties
