// The four collectives in their local form: every rank's input in, every rank's result out.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>
#include <vector>

namespace rankcheck::reference {

// The elementwise "sum", "avg", "max", "min" or "product" of the tensors, in their own dtype.
// It is taken in rank order, and for half-precision tensors in float32.
at::Tensor reduce(const std::vector<at::Tensor>& tensors, std::string_view op);

// What each rank gets from "all_gather", "all_reduce", "reduce_scatter" or "all_to_all" when rank r
// holds rank_tensors[r]. The results keep dtype and device, and each has its own storage.
//
// Throws std::invalid_argument for an empty list; tensors that are not one-dimensional or differ in
// length, dtype or device; an unknown name; a length that the world doesn't divide where chunks
// are needed; a reduction of bools; and "avg" of integers.
std::vector<at::Tensor> simulate(const std::vector<at::Tensor>& rank_tensors,
                                 std::string_view collective, std::string_view op = "sum");

}  // namespace rankcheck::reference
