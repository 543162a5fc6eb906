// Internal. What a collective in another language is asked: docs/protocol.md.
#pragma once

#include <rankcheck/harness/model/kind.h>

namespace rankcheck::properties {

harness::Json collective_program_terms(const harness::Contract& contract);
harness::ProgramDriver collective_program(const harness::Json& common, const harness::Names& takes,
                                          const harness::Ask& ask);

}  // namespace rankcheck::properties
