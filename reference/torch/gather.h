// The gather and its gradient rules, over all ranks at once.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>
#include <vector>

namespace rankcheck::reference {

// What every rank gets: the inputs joined along `dim`, in rank order. Their sizes along `dim` may
// differ and may be zero. Throws std::runtime_error, naming the ranks and shapes, if their other
// sizes or their dtypes differ.
at::Tensor gather(const std::vector<at::Tensor>& inputs, int64_t dim = 0);

// What each rank's input receives in backward, when rank s holds rows[s] rows and has the upstream
// gradient upstream[s]. Rank r gets its own rows of: upstream[r] under the rule "local"; the world
// size times that under "scaled"; and the sum of all upstream gradients under "sum".
std::vector<at::Tensor> gather_gradients(const std::vector<at::Tensor>& upstream,
                                         const std::vector<int64_t>& rows, std::string_view rule,
                                         int64_t dim = 0);

}  // namespace rankcheck::reference
