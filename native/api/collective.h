// Checks a C++ collective. `collective` is "all_gather", "all_reduce", "reduce_scatter" or
// "all_to_all", and the subject is one rank's part or the local form.
#pragma once

#include <rankcheck/properties/check.h>
#include <rankcheck/properties/tensor_function.h>

namespace rankcheck {

Result check_collective(const std::string& collective, RankFunction part,
                        const Options& options = {});
Result check_collective(const std::string& collective, WorldFunction local_form,
                        const Options& options = {});

}  // namespace rankcheck
