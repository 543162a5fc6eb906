// Internal. Drives a C++ test's body: the counterpart of rankcheck._worker.drivers.test.
// properties/test/jobs.h describes the tasks and the answers.
#pragma once

#include <rankcheck/native/rank/subject.h>
#include <rankcheck/properties/given_parts.h>

namespace rankcheck::native {

NativeSubject test_subject(const Declared& inputs, const Body& body);

// For the body that is running on this rank. They throw std::logic_error if none is.
void note_assertion(const char* name, const c10::IValue& value, const std::string& where,
                    Json options);
void note_assumption(bool condition);

// As Python would write it.
std::string code_of(const c10::IValue& value);

}  // namespace rankcheck::native
