// The four collectives in their local form: every rank's input in, every rank's result out.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>
#include <vector>

namespace rankcheck::impl {

// What each rank gets from "all_gather", "all_reduce", "reduce_scatter" or "all_to_all" when rank r
// holds rank_tensors[r]. `op` is "sum", "avg", "max", "min" or "product". The results keep dtype
// and device, and each has its own storage. Half-precision values are reduced in float32.
//
// Throws std::invalid_argument for an empty list; tensors that are not one-dimensional or differ in
// length, dtype or device; an unknown name; a length that the world doesn't divide where chunks
// are needed; a reduction of bools; and "avg" of integers.
std::vector<at::Tensor> simulate(const std::vector<at::Tensor>& rank_tensors,
                                 std::string_view collective, std::string_view op = "sum");

}  // namespace rankcheck::impl
