// The slow headers that most of the native part's files need, compiled once. All of ATen is left
// out on purpose: its templates would add two seconds to every file.
#pragma once

#include <ATen/core/Tensor.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
