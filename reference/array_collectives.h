// Internal. The four collectives and their gradients over all ranks at once, on plain arrays.
//
// torch/collectives.h and torch/collective_gradients.h give the same for tensors, and say what each
// function computes and refuses. A property holds the two together.
#pragma once

#include <rankcheck/reference/array.h>

namespace rankcheck::reference {

const std::vector<std::string>& collective_names();
const std::vector<std::string>& reduce_ops();

// The arrays have one dtype and one shape, which may be any.
Array reduce(const Arrays& arrays, std::string_view op);

Arrays simulate(const Arrays& rank_arrays, std::string_view collective,
                std::string_view op = "sum");

Arrays collective_gradients(const Arrays& inputs, const Arrays& upstream,
                            std::string_view collective, std::string_view op = "sum");

}  // namespace rankcheck::reference
