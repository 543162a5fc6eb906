// Internal. Reads a folder of fixtures, and checks all of it before anything runs.
#pragma once

#include <rankcheck/harness/model/fixture.h>

namespace rankcheck::harness {

// The fixtures of this kind among the *.json files in `path`, which may also be one file. Throws a
// UsageError that names the file, the place and the cause; or if there are none.
std::vector<Fixture> read_fixtures(const std::filesystem::path& path, const Kind& kind,
                                   const Names& all_kinds);

}  // namespace rankcheck::harness
