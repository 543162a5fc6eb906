// Internal. The steps from a user's words to a check, which the C++ API and the command share.
#pragma once

#include <rankcheck/harness/check.h>
#include <rankcheck/harness/fixture.h>
#include <rankcheck/properties/check.h>

namespace rankcheck::properties {

// Throws UsageError. Values in `fix` are JSON, or else strings.
harness::CheckOptions check_options(const Options& options);

// Makes `options` replay a saved case under its own contract, except where they declare otherwise.
harness::CheckOptions replaying(const harness::Kind& kind, const harness::SavedCase& saved,
                                harness::CheckOptions options);

Result check_native(const harness::Kind& kind, harness::NativeSubject subject,
                    const Options& options);

}  // namespace rankcheck::properties
