// Internal. The parts that kind.cc joins into a kind: what varies in its cases, and what a subject
// is held to.
#pragma once

#include <rankcheck/harness/model/kind.h>
#include <rankcheck/harness/model/space.h>
#include <rankcheck/properties/test/case.h>

namespace rankcheck::properties {

harness::Space test_space(const harness::Scope& scope);

// Puts each pin of an input under its field's name, and in the form that a case has. Throws
// UsageError.
void settle_test_pins(harness::Scope& scope);

// The boldest come first.
std::vector<TestCase> simpler_tests(const TestCase& c, const TestTerms& terms);

std::string list_inputs(const TestCase& c, const TestTerms& terms);

std::vector<harness::PropertyInfo> test_properties();
std::vector<harness::Outcome> judge_test(const harness::Trial& trial);

// If the ranks differ from the one process, the share by which the control runs nudge its inputs.
std::optional<double> nudge_for_controls(const harness::Trial& trial);

// Whether the one process raised, though the case needs it.
bool fails_alone(const harness::Trial& trial);

}  // namespace rankcheck::properties
