// Internal. Where the command finds Python, and its own Python package.
#pragma once

#include <rankcheck/harness/data/error.h>

#include <filesystem>

namespace rankcheck::tools {

// The folder of the package `rankcheck` that belongs to this program.
std::filesystem::path package_folder();

// The interpreter that the package was built for.
std::string own_python();

// For subjects: the active environment's Python if it has torch, else our own.
std::string default_python();

// Replaces this process by `python -m MODULE ARGUMENTS`, for a module of our own package.
[[noreturn]] void become_module(const std::string& module, const harness::Names& arguments);

}  // namespace rankcheck::tools
