// Internal. Where the command finds Python, its own Python package, and the native part.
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

// The command that serves a module of rankcheck._worker with this interpreter.
harness::Names worker_command(const std::string& python, const std::string& module);

// The command that gives rankcheck-native a job. Throws a UsageError that says how to get the
// native part if it is missing; `what` is what needs it.
harness::Names native_command(const std::string& what, const std::string& job);

// Replaces this process by `python -m MODULE ARGUMENTS`, for a module of our own package.
[[noreturn]] void become_module(const std::string& module, const harness::Names& arguments);

}  // namespace rankcheck::tools
