// Internal. The gather and its gradient rules over all ranks at once, on plain arrays.
//
// torch/gather.h gives the same for tensors, and says what each function computes. A property holds
// the two together. Here `dim` is never negative, and errors are std::invalid_argument.
#pragma once

#include <rankcheck/reference/array.h>

namespace rankcheck::reference {

Array gather(const Arrays& inputs, int64_t dim = 0);

Arrays gather_gradients(const Arrays& upstream, const std::vector<int64_t>& rows,
                        std::string_view rule, int64_t dim = 0);

}  // namespace rankcheck::reference
